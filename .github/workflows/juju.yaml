name: Real Juju

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  stories:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - {juju: 3.6/stable, backend: jubilant}
          - {juju: 3.6/stable, backend: pytest-operator}
          - {juju: 4/stable, backend: jubilant}  # pytest-operator cannot reach Juju 4.
    env:
      JUJU_CHANNEL: ${{ matrix.juju }}
      BACKEND: ${{ matrix.backend }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Remove Docker, whose containerd is in the way of Canonical Kubernetes
        run: |
          sudo apt-get remove --yes docker-ce docker-ce-cli containerd.io
          sudo rm -rf /run/containerd
      - run: sudo snap install --classic concierge
      # A resize in place needs Kubernetes 1.33 or later, and concierge's default is older.
      - run: sudo concierge prepare -p k8s --juju-channel "$JUJU_CHANNEL" --k8s-channel 1.34-classic/stable
      - run: python3 run.py test -e integration -- --backend "$BACKEND"

name: Real node

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  node:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: sudo apt-get install --yes debian-archive-keyring  # The guest is made from Debian.
      - run: python3 run.py test -e node
        env:
          SANDBOX_DEBIAN_MIRROR: ${{ vars.DEBIAN_MIRROR }}  # Ubuntu's sources name none.

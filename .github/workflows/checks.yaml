name: Checks

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0  # Some tests run the released code from the history.
          persist-credentials: false
      - uses: actions/cache@v4
        with:
          path: ~/.cache/charm-resource-patch
          key: sandbox-${{ hashFiles('tests/sandbox/binaries.py') }}
      - run: .ci/run
      - run: python3 run.py test -e packaging

  other-kubernetes-versions:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: python3 run.py test -e k8s-129,k8s-133

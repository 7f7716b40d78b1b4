name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * *"

permissions:
  contents: read

jobs:
  make:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        target: >-
          ${{ fromJSON(github.event_name == 'schedule'
          && '["test-nightly", "test-jax-all", "test-torch-all", "test-cuda", "test-oldest", "test-notebooks"]'
          || '["lint", "test", "test-slow", "test-jax", "test-torch", "test-pages", "check-install"]') }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Allow the network namespaces that Ray's tests run in
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make ${{ matrix.target }}

  # setup.cfg holds Keras and Ray to one minor release. This tells whether it can move on.
  newest:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make .venv/ready-to-test
      - run: .venv/bin/pip install --upgrade keras ray tensorflow jax
      - run: make test test-slow

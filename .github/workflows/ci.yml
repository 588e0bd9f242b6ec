name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    container:
      image: python:3.11-bookworm
      options: --privileged --init # bubblewrap needs namespaces of its own.
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: bash .ci/run

  # The tests that need Linux's sandbox, signals or process tree are left to the job above.
  other-systems:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: macos-latest, programs: bin }
          - { system: windows-latest, programs: Scripts }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      # The tests expect `cadre` beside `python`, which on Windows holds only in an environment.
      - run: |
          python -m venv .venv
          echo "$GITHUB_WORKSPACE/.venv/${{ matrix.programs }}" >> "$GITHUB_PATH"
      - run: pip install -e ".[dev]"
      - run: mypy
      - run: cadre demo
      - run: pytest tests/agent tests/models tests/protocol tests/wire tests/docs
        env:
          PYTHONUTF8: "1"

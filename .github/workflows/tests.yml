name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.9", "3.12"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update -q
          sudo apt-get install -qy bubblewrap tmux poppler-utils
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - if: runner.os == 'Linux' && matrix.python == '3.12'
        run: ./zsbuild check
      - if: runner.os != 'Windows'
        run: python zsbuild test -q
      - if: runner.os == 'Windows'
        run: xargs python zsbuild test -q < tests/platforms/windows.txt

name: Checks

on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-latest, python: "3.14", script: ci/test.py}
          - {os: ubuntu-latest, python: "3.14", script: ci/avx2.py}
          - {os: ubuntu-latest, python: "3.14", script: ci/installs.py}
          - {os: ubuntu-latest, python: "3.14", script: ci/versions.py oldest}
          - {os: ubuntu-latest, python: "3.15", script: ci/versions.py newest}
          - {os: macos-latest, python: "3.14", script: ci/test.py}
          - {os: windows-latest, python: "3.14", script: ci/test.py}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python ${{ matrix.script }}

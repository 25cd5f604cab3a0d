name: Checks

on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.11", script: ci/test.py}
          - {python: "3.11", script: ci/installs.py}
          - {python: "3.11", script: ci/versions.py oldest}
          - {python: "3.13", script: ci/versions.py newest}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python ${{ matrix.script }}

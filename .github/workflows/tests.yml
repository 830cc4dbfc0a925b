name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tox:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", environments: "bare,docs,oldest" }
          - { python: "3.11", environments: py311 }
          - { python: "3.12", environments: py312 }
          - { python: "3.13", environments: main }
          - { python: "3.14", environments: py314 }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: sudo apt-get update && sudo apt-get install -y graphviz
      - run: pip install tox
      - run: tox -e ${{ matrix.environments }} --skip-missing-interpreters false

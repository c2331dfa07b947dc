name: checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints*.txt
      - uses: mamba-org/setup-micromamba@v2
      # On Linux torch brings its CUDA libraries, and the checks install it twice.
      - run: sudo rm -rf /usr/share/dotnet /usr/local/lib/android
      - run: sudo apt-get update && sudo apt-get install -y quantum-espresso quantum-espresso-data
      - run: .ci/run

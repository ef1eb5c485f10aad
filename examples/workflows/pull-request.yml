# Copy this to .github/workflows/. It compares a pull request with its base, on the scenarios in benchmarks/.
name: Performance
on: pull_request
permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2 # HEAD merges the pull request into its base, which is HEAD^1
      - uses: OWNER/torchleak@main # where your copy of torchleak is hosted
        with:
          run: compare benchmarks --rev HEAD^1 --rev HEAD --engine auto --with .

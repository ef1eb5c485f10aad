# Copy this to .github/workflows/, and matrix.toml to .ci/. It tests your code on the newest PyTorch and on its nightly.
name: Nightly performance
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Accept the problems that earlier nights reported
        type: boolean
permissions:
  contents: read
concurrency: torchleak-nightly # each night builds on the one before

jobs:
  night:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # earlier commits are run again, and bisected
      - uses: OWNER/torchleak@main # where your copy of torchleak is hosted
        with:
          run: nightly ${{ inputs.accept && '--accept' || '' }}

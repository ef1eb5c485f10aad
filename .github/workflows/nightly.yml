# Runs .ci/full, and .ci/matrix.toml through `torchleak nightly`. docs/nightly.md is the manual.
name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Accept the problems that earlier nights reported
        type: boolean
        default: false

permissions:
  contents: read

# Each night builds on the history that the one before it saved.
concurrency:
  group: nightly-${{ github.ref }}

defaults:
  run:
    shell: bash

env:
  TORCHLEAK: target/nightly/torchleak

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    outputs:
      plan: ${{ steps.plan.outputs.plan }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Build
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 build --release --locked
          install -D target/release/torchleak "$TORCHLEAK"
      - name: Plan
        id: plan
        env:
          # Without a runner for them, CUDA jobs would wait in the queue for a day.
          HAS_GPU: ${{ vars.NIGHTLY_CUDA == 'true' }}
        run: |
          only=()
          [[ $HAS_GPU == true ]] || only=(--device cpu)
          plan=$("$TORCHLEAK" nightly plan night "${only[@]}")
          echo "plan=$plan" >>"$GITHUB_OUTPUT"
          # An artifact does not keep the permission to execute.
          tar -cf start.tar "$TORCHLEAK" night
      - uses: actions/upload-artifact@v7
        with:
          name: start
          path: start.tar
          overwrite: true
          retention-days: 7

  # Each part on a runner of its own, since their libtorch builds would not fit on one disk together.
  full:
    strategy:
      fail-fast: false
      matrix:
        part: [versions, pythons, frameworks, native, clang, threads, browser, cuda, bench, calibration, watch-calibration, timing-calibration, gate-calibration, no-default-features, install]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          # git does not clone from a shallow checkout.
          fetch-depth: 0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: .ci/full ${{ matrix.part }}

  shard:
    name: ${{ matrix.job }} ${{ matrix.shard }}
    needs: plan
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.plan).shards }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    env:
      TORCHLEAK_CACHE_LIMIT: ${{ contains(matrix.runner, 'self-hosted') && '100GB' || '12GB' }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          name: start
      - name: Measure
        env:
          INDEX: ${{ matrix.index }}
        run: |
          tar -xf start.tar
          "$TORCHLEAK" nightly shard night "$INDEX"
      # A shard that broke off still leaves its cases, or the reason why it has none.
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: shard.${{ matrix.job }}.${{ matrix.index }}
          path: night/shards
          overwrite: true
          retention-days: 7

  # On the job's own kind of runner, since a bisect needs the job's device.
  conclude:
    name: conclude ${{ matrix.job }}
    needs: [plan, shard]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.plan).jobs }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 300
    env:
      JOB: ${{ matrix.job }}
      TORCHLEAK_CACHE_LIMIT: ${{ contains(matrix.runner, 'self-hosted') && '100GB' || '12GB' }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          # Earlier commits are run again, and bisected.
          fetch-depth: 0
      - uses: actions/download-artifact@v8
        with:
          name: start
      - uses: actions/download-artifact@v8
        with:
          pattern: shard.${{ matrix.job }}.*
          path: night/shards
          merge-multiple: true
      # A cache cannot be overwritten, so each night saves its own and restores the latest.
      - uses: actions/cache/restore@v6
        id: history
        with:
          path: history
          key: history.${{ matrix.job }}.${{ github.run_id }}.${{ github.run_attempt }}
          restore-keys: history.${{ matrix.job }}.
      - name: Conclude
        env:
          ACCEPT: ${{ inputs.accept }}
        run: |
          tar -xf start.tar
          accept=()
          [[ $ACCEPT != true ]] || accept=(--accept)
          "$TORCHLEAK" nightly conclude night --job "$JOB" --history history "${accept[@]}"
      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('night/report/summary.md') != '' }}
        # GitHub drops a summary above 1 MiB whole. What matters most comes first.
        run: head -c 1000000 night/report/summary.md >>"$GITHUB_STEP_SUMMARY"
      # Also after a failure: the history dates the open problems and keeps their bisects.
      - if: ${{ !cancelled() && hashFiles('history/*/state.json') != '' }}
        uses: actions/cache/save@v6
        with:
          path: history
          key: ${{ steps.history.outputs.cache-primary-key }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: report.${{ matrix.job }}
          path: night/report
          overwrite: true

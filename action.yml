name: torchleak
description: Fails a workflow if PyTorch code has begun to leak, got slower, needs more memory or computes something else.

inputs:
  run:
    description: What follows `torchleak` on a command line, without `--out`. It begins with `compare`, `nightly`, `run` or `bisect`.
    required: true
  name:
    description: Names the artifact and a nightly's history. Each use of the action in a repository needs its own.
    default: torchleak
  cache-limit:
    description: The most disk space for builds of PyTorch. The default suits the 14 GB of a hosted runner.
    default: 9GB

outputs:
  results:
    description: The folder with the results.
    value: ${{ steps.prepare.outputs.results }}

runs:
  using: composite
  steps:
    - id: prepare
      shell: bash
      env:
        NAME: ${{ inputs.name }}
        WORDS: ${{ inputs.run }}
      run: '"$GITHUB_ACTION_PATH/scripts/action.sh" prepare'
    - id: binary
      uses: actions/cache/restore@v6
      with:
        path: ${{ steps.prepare.outputs.binary }}
        key: torchleak-binary.${{ steps.prepare.outputs.sources }}
    - if: steps.binary.outputs.cache-hit != 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action.sh" build'
    # At once, since a regression fails the job before any step that runs after it.
    - if: steps.binary.outputs.cache-hit != 'true'
      uses: actions/cache/save@v6
      with:
        path: ${{ steps.prepare.outputs.binary }}
        key: ${{ steps.binary.outputs.cache-primary-key }}
    # A cache cannot be overwritten, so each night saves its own and restores the latest.
    - id: history
      if: steps.prepare.outputs.history != ''
      uses: actions/cache/restore@v6
      with:
        path: ${{ steps.prepare.outputs.history }}
        key: torchleak-history.${{ inputs.name }}.${{ github.run_id }}.${{ github.run_attempt }}
        restore-keys: torchleak-history.${{ inputs.name }}.
    - shell: bash
      env:
        NAME: ${{ inputs.name }}
        WORDS: ${{ inputs.run }}
        TORCHLEAK_CACHE_LIMIT: ${{ inputs.cache-limit }}
      run: '"$GITHUB_ACTION_PATH/scripts/action.sh" run'
    # Also after a failure: the history dates the open problems and keeps their bisects.
    - if: ${{ !cancelled() && steps.history.outcome == 'success' }}
      uses: actions/cache/save@v6
      with:
        path: ${{ steps.prepare.outputs.history }}
        key: ${{ steps.history.outputs.cache-primary-key }}
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.prepare.outputs.results }}
        overwrite: true

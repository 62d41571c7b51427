# Off until the repository variable BENCH_GPU_RUNNERS is set. docs/development.md has the setup.
name: Nightly GPU run

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  measure:
    if: vars.BENCH_GPU_RUNNERS != ''
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(vars.BENCH_GPU_RUNNERS || '[{}]') }}
    runs-on: [self-hosted, "${{ matrix.runner }}"]
    concurrency: gpu-${{ matrix.runner }}
    timeout-minutes: 240
    defaults:
      run:
        shell: bash
    env:
      VARIANT: ${{ matrix.variant }}
      BASELINE: ${{ matrix.baseline }}
      SUITE: ${{ matrix.suite || 'standard' }}
      RELEASE: gpu-run
      IMAGE: ""
    steps:
      - uses: actions/checkout@v5
      - run: make host image
      - name: Measure
        run: >
          exec build/host/bin/bench-host run --image "bench:$RELEASE-$VARIANT" --vendor "$VARIANT"
          -- run --suite "$SUITE" --run-name nightly
      - name: Compare with the baseline
        if: ${{ !cancelled() }}
        run: build/host/bin/bench compare "$BASELINE" results/nightly --format markdown | tee -a "$GITHUB_STEP_SUMMARY"
      - name: Clean up
        if: always()
        run: |
          build/host/bin/bench-host collect --stop || status=$?
          build/host/bin/bench-host clean --images
          exit "${status:-0}"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: results-${{ matrix.runner }}
          path: results

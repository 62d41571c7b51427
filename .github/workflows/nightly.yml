name: Nightly images

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

concurrency: nightly

permissions:
  contents: read
  packages: write

jobs:
  name:
    runs-on: ubuntu-24.04
    outputs:
      release: ${{ steps.date.outputs.release }}
    steps:
      - id: date
        run: echo "release=nightly-$(date -u +%Y%m%d)" >>"$GITHUB_OUTPUT"

  images:
    needs: name
    uses: ./.github/workflows/images.yml
    with:
      release: ${{ needs.name.outputs.release }}

  coverage:
    uses: ./.github/workflows/tests.yml
    with:
      pytest-args: -m '' --cov --cov-config=.ci/coveragerc

  rehearse:
    strategy:
      fail-fast: false
      matrix:
        card: [t4, a100-40gb, rtx-4090, l40s, h100, b200, rtx-5090]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      PIP_NO_CACHE_DIR: "1"
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/free-disk
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make rehearse CARDS=${{ matrix.card }}

  prune:
    needs: images
    # The newest of each variant stay, so one that fails to build loses nothing by this.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    env:
      GH_TOKEN: ${{ github.token }}
      KEEP: 7
    steps:
      - uses: actions/checkout@v5
      - name: Delete old nightlies
        shell: bash
        run: |
          kind=$(gh api "users/$GITHUB_REPOSITORY_OWNER" --jq 'if .type == "Organization" then "orgs" else "users" end')
          versions=$kind/$GITHUB_REPOSITORY_OWNER/packages/container/bench/versions
          gh api --paginate "$versions" --jq '.[] | tojson' | python3 scripts/old_nightlies.py "$KEEP" |
            xargs --verbose -I{} gh api --method DELETE "$versions/{}"

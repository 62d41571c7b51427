name: Images

on:
  workflow_call:
    inputs:
      release:
        description: What the tags start with.
        type: string
        required: true

jobs:
  image:
    strategy:
      fail-fast: false
      matrix:
        variant: [cuda, cuda12, rocm]
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
      packages: write
    env:
      VARIANT: ${{ matrix.variant }}
      RELEASE: ${{ inputs.release }}
      SOURCE_URL: ${{ github.server_url }}/${{ github.repository }}
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/free-disk
      - run: make image
      - run: make smoke
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - run: make push REGISTRY="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}"

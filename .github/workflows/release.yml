name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.check.outputs.version }}
    steps:
      - uses: actions/checkout@v5
      - id: check
        name: The tag is the package's version
        run: |
          version=$(make version)
          [ "v$version" = "$GITHUB_REF_NAME" ] || { echo "::error::appliance/version.py says $version."; exit 1; }
          echo "version=$version" >>"$GITHUB_OUTPUT"

  tests:
    needs: version
    uses: ./.github/workflows/tests.yml

  images:
    needs: [version, tests]
    permissions:
      contents: read
      packages: write
    uses: ./.github/workflows/images.yml
    with:
      release: ${{ needs.version.outputs.version }}

  wheel:
    needs: images
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - run: make dist
      - run: gh release create "$GITHUB_REF_NAME" dist/*.whl --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}

  site:
    needs: images
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      id-token: write
      pages: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v5
      - run: make site
      - uses: actions/upload-pages-artifact@v4
        with:
          path: build/site
      - id: deploy
        uses: actions/deploy-pages@v4

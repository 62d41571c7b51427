name: Free the runner's disk
description: A hosted runner promises 14 GB, and an image takes more than that to build.

runs:
  using: composite
  steps:
    - if: runner.environment == 'github-hosted'
      shell: bash
      run: |
        sudo rm -rf /usr/local/lib/android /usr/local/.ghcup /usr/local/julia* /usr/local/share/powershell \
          /usr/share/dotnet /usr/share/swift /usr/lib/jvm /opt/az /opt/hostedtoolcache/{CodeQL,PyPy,Ruby,go}
        docker system prune --all --force
        df -h /

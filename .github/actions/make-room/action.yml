# GitHub promises a runner 14 GB of free disk, and a CUDA image or the tests' torch can need more.
name: Make room
description: Delete some 25 GB of toolchains that a hosted runner has and no build uses

runs:
  using: composite
  steps:
    - if: runner.environment == 'github-hosted'
      shell: bash
      run: |
        printf '%s\n' /usr/local/lib/android /usr/local/.ghcup /usr/share/dotnet /usr/share/swift \
          /opt/hostedtoolcache/CodeQL | xargs --max-args=1 --max-procs=0 sudo rm -rf
        df -h /

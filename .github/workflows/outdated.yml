# Compares the matrix and the toolchain pins with the releases that exist, and opens one issue for
# each new finding.
name: Outdated

on:
  schedule:
    - cron: "17 6 * * 1"
  workflow_dispatch:

permissions:
  contents: read

# Two runs at once could both open the same issue.
concurrency:
  group: outdated

jobs:
  outdated:
    name: Look for new releases
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read # check out the factory
      issues: write # report the findings
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with: {python-version: "3.11"}
      - run: python ci/factory outdated --json ${TORCH_INDEX:+--torch-index "$TORCH_INDEX"} > findings.json
        env:
          TORCH_INDEX: ${{ vars.TORCH_INDEX }}
      - run: python ci/factory release issues findings.json
        env:
          GH_TOKEN: ${{ github.token }}

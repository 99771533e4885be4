# Adds a release to the live site. The Release workflow starts this on the default branch, since
# Pages may not serve what a tag deploys.
name: Pages

on:
  workflow_dispatch:
    inputs:
      release:
        description: Tag of a release that has its wheels and manifest attached
        required: true

permissions:
  contents: read

# Each deployment replaces the whole site, so this and Yank take turns, and none is dropped.
concurrency:
  group: site
  queue: max

jobs:
  pages:
    name: Deploy the pages
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    environment: github-pages
    permissions:
      contents: read # check out the factory
      pages: write # deploy
      id-token: write # prove to Pages which run deploys
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with: {python-version: "3.11"}
      - run: >-
          python ci/factory index ${FIRST:+--first-release}
          --merge "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$TAG/manifest.json"
        env:
          FIRST: ${{ vars.FIRST_RELEASE == inputs.release && 'yes' || '' }}
          TAG: ${{ inputs.release }}
      - uses: ./.github/actions/deploy

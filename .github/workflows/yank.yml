name: Yank

on:
  workflow_dispatch:
    inputs:
      files:
        description: Globs for file names, such as stylegan_ops-0.3.0+pt112cu116-*
        required: true
      reason:
        description: What is wrong with them; pip shows it. Leave empty to undo a yank.
        default: ""

permissions:
  contents: read

# Each deployment replaces the whole site, so this and Pages take turns, and none is dropped.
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
      - run: python ci/factory index "--$VERB" "$FILES" --reason="$REASON"
        env:
          FILES: ${{ inputs.files }}
          REASON: ${{ inputs.reason }}
          VERB: ${{ inputs.reason != '' && 'yank' || 'unyank' }}
      - uses: ./.github/actions/deploy

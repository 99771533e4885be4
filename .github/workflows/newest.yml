# Runs the tests that depend most on torch and its neighbours beside their newest releases, and
# opens an issue for each new way in which they fail.
name: Newest releases

on:
  schedule:
    - cron: "47 6 * * 1"
  workflow_dispatch:

permissions:
  contents: read

# Two runs at once could both open the same issue.
concurrency:
  group: newest

jobs:
  test:
    name: ci/test --torch-unpinned
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    outputs:
      summary: ${{ steps.summary.outputs.text }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with: {python-version: "3.13"}
      - uses: ./.github/actions/make-room
      - run: bash ci/test --torch-unpinned -q -rfE 2>&1 | tee "$RUNNER_TEMP/log"
        shell: bash # for pipefail
      - id: summary
        if: failure()
        run: |
          text=$(grep -oE '^(torch==\S+|(FAILED|ERROR) \S+)' "$RUNNER_TEMP/log" | sort -ru | head -30)
          printf 'text=%s\n' "$(jq -Rsc . <<<"$text")" >>"$GITHUB_OUTPUT"

  # A job of its own, so that no unpinned package runs beside a token that can write.
  report:
    name: Open an issue
    needs: test
    if: failure()
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read # check out the factory
      issues: write # report the failure
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with: {python-version: "3.11"}
      - run: |
          jq --arg id "newest-$(sha256sum <<<"$SUMMARY" | cut -c1-12)" \
            --arg run "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID" \
            '{findings: [{$id, title: "Tests fail beside the newest releases", body: "\($run)\n\n~~~\n\(.)~~~"}]}' \
            <<<"${SUMMARY:-null}" >findings.json
        env:
          SUMMARY: ${{ needs.test.outputs.summary }}
      - run: python ci/factory release issues findings.json
        env:
          GH_TOKEN: ${{ github.token }}

# Each publishing job does this for itself, from the live manifest. A site kept from an earlier
# attempt could be out of date, and know nothing of what was released or yanked since.
name: Index
description: Write site/ and assets/ from this run's builds and reports, for the release $TAG

inputs:
  first-release:
    description: Whether the published manifest may be absent
    required: true

runs:
  using: composite
  steps:
    - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with: {pattern: build-*, merge-multiple: true, path: builds}
    - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with: {pattern: report-*, merge-multiple: true, path: reports}
    - shell: bash -e -O nullglob {0}
      run: >-
        python ci/factory index builds/* --report reports/* --hold-back ${FIRST:+--first-release}
        --base-url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$TAG" --wheels assets
      env:
        FIRST: ${{ inputs.first-release == 'true' && 'yes' || '' }}

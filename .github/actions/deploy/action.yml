# Pages keys a deployment by its commit. A second one for that commit is reported as done, but is
# served only if it comes from the default branch (actions/deploy-pages#383).
name: Deploy
description: Replace the Pages site with site/, and fail unless its manifest is then the live one

runs:
  using: composite
  steps:
    - if: github.ref != format('refs/heads/{0}', github.event.repository.default_branch)
      shell: bash
      run: |
        echo "::error::Pages may not serve a deployment from $GITHUB_REF. Run this workflow from the default branch."
        exit 1
    - uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
      with:
        name: pages-${{ github.run_attempt }}
        path: site
    - uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
      with:
        artifact_name: pages-${{ github.run_attempt }}
    - shell: bash
      run: python ci/factory release confirm site

name: Deploy
description: Replace the Pages site with site/

runs:
  using: composite
  steps:
    - uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
      with:
        name: pages-${{ github.run_attempt }}
        path: site
    - uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
      with:
        artifact_name: pages-${{ github.run_attempt }}

paths:
  "**/*.yml":
    ignore:
      # GitHub has `queue`, and actionlint 1.7 does not know it yet (rhysd/actionlint#657).
      - 'unexpected key "queue" for "concurrency" section'

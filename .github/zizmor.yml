rules:
  # actionlint does not accept the `$/` form of a local action yet. Each job that uses one has
  # checked out the commit that the workflow runs from, and nothing else.
  self-repository:
    disable: true

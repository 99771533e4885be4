"""`ci/factory outdated`: which edits to the data would bring the matrix up to date."""

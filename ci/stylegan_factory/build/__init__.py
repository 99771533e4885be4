"""`ci/factory build`: cells to audited wheels in an index."""

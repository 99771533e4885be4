"""From matrix.yaml, or the options that stand for it, to cells."""

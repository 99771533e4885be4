"""The wheel factory: from matrix.yaml to audited wheels and their index."""

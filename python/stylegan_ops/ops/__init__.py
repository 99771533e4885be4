"""The operators: their arguments, derivatives and plain PyTorch references."""

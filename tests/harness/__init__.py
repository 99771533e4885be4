"""What the runtime's tests share. Keeps to Python 3.6 and torch 1.6, where tests/ops also runs."""

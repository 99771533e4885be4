"""`python -m stylegan_ops`, the same as the `stylegan-ops` command."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())

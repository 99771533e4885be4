"""The upstream Python interfaces, for code that would rather change an import line.

`rosinality` replaces the `op` folder of stylegan2-pytorch and its forks, and `nvlabs` replaces
`torch_utils.ops`. The other modules here are what those two share, and are private.
"""

import torch  # noqa: F401 (importing it before any one operator loads them all)

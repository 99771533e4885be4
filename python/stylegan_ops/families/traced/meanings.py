"""The details of those kinds of node that have several."""

from typing import NamedTuple, Optional, Tuple

#: Along the height, and along the width.
Pair = Tuple[int, int]


class Product(NamedTuple):
    coefficient: float
    exponents: Tuple[int, ...]


class Convolution(NamedTuple):
    """Its inputs are the images, the weight and perhaps a bias. It has no dilation."""

    is_transposed: bool
    stride: Pair
    padding: Pair
    groups: int


class Resampling(NamedTuple):
    """The options of `upfirdn2d`, in its order. Its inputs are the images and perhaps a filter."""

    up: Tuple[int, int]
    down: Tuple[int, int]
    padding: Tuple[int, int, int, int]
    flip_filter: bool
    gain: float


class Activation(NamedTuple):
    """The options of `bias_act.apply`, in its order. Its inputs are x and perhaps a bias."""

    dim: int = 1
    act: str = "linear"
    alpha: float = 0.0
    gain: float = 1.0
    clamp: Optional[float] = None
    impl: str = "cuda"
    nvlabs_numerics: bool = False

"""mmcv's `_ext` with StyleGAN's operators alone, for an mmcv that has no compiled part."""

from types import ModuleType
from typing import Callable

from torch import Tensor

from . import build

_SIDES = ("up_x", "up_y", "down_x", "down_y", "pad_x0", "pad_x1", "pad_y0", "pad_y1")


class Extension(ModuleType):
    """Every other operator can be imported, and says what it lacks when it is called."""

    def __init__(self) -> None:
        name = "mmcv._ext"
        super().__init__(name, "StyleGAN's operators, served by stylegan-ops.")
        self._fused = build("fused", name).fused_bias_act
        self._rosinality = build("upfirdn2d", name).upfirdn2d
        self._nvlabs = build("upfirdn2d_plugin", name).upfirdn2d
        self.bias_act = build("bias_act_plugin", name).bias_act
        filtered = build("filtered_lrelu_plugin", name)
        self.filtered_lrelu = filtered.filtered_lrelu
        self.filtered_lrelu_act_ = filtered.filtered_lrelu_act_

    def fused_bias_leakyrelu(
        self,
        input: Tensor,
        bias: Tensor,
        empty: Tensor,
        act: int,
        grad: int,
        alpha: float,
        scale: float,
    ) -> object:
        return self._fused(input, bias, empty, act, grad, alpha, scale)

    def upfirdn2d(self, input: Tensor, kernel: Tensor, *sides: object, **named: int) -> object:
        """mmcv 1 has rosinality's. mmcv 2 has NVlabs', which also takes a flip and a gain."""
        if len(sides) > len(_SIDES):
            return self._nvlabs(input, kernel, *sides)
        return self._rosinality(input, kernel, *sides, *map(named.get, _SIDES[len(sides) :]))

    def __getattr__(self, name: str) -> Callable[..., object]:
        if name.startswith("_"):
            raise AttributeError(name)

        def lacking(*args: object, **kwargs: object) -> object:
            raise ModuleNotFoundError(
                f"mmcv's operator '{name}' needs its compiled part, mmcv._ext, which this mmcv "
                "lacks. stylegan-ops supplies only StyleGAN's operators. For the others, install "
                "the full mmcv (before 2.0, mmcv-full).",
                name="mmcv._ext",
            )

        return lacking

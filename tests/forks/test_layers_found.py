"""The modulated convolution and its epilogue, however they are spelled; and what is nearly one."""

import itertools

import pytest
import spellings
import torch
from forks_kit import assert_alike, checked, program_of, random, served
from spellings import Styled, modulated, norms, per_image
from torch.nn import functional as F

USUAL = "noise bias act gain"


def operands(batch, device="cpu", outputs=3):
    """Sizes are equal on purpose, so that no mistaken axis shows in a shape."""
    shapes = (batch, 3, 5, 6), (outputs, 3, 3, 3), (batch, 3)
    return [random(*shape, device=device) for shape in shapes]


@pytest.mark.parametrize("spelling", spellings.CONVOLUTIONS)
@pytest.mark.parametrize(("batch", "outputs"), [(1, 3), (3, 3), (2, 2)])
def test_each_spelling_is_one_call_of_ours(spelling, batch, outputs, device):
    kinds = checked(spelling, *operands(batch, device, outputs))
    assert kinds.count("modulated") == 1
    assert not {"convolution", "root", "sum", "largest"} & set(kinds)


def test_a_loop_over_images_gives_a_call_for_each():
    assert checked(spellings.one_by_one, *operands(3)).count("modulated") == 3


def _scaled(x, w, s, scale):
    weight = modulated(w, s)
    return per_image(x, weight * scale(weight, w, s))


NEAR_DEMODULATIONS = {
    "over outputs": lambda m, w, s: torch.rsqrt((m * m).sum((1, 3, 4), keepdim=True) + 1e-8),
    "over taps": lambda m, w, s: torch.rsqrt((m * m).sum((3, 4), keepdim=True) + 1e-8),
    "over images": lambda m, w, s: norms(m.transpose(0, 2)),
    "exchanged": lambda m, w, s: norms(m).transpose(0, 1),
    "mirrored": lambda m, w, s: norms(m).flip(1),
    "epsilon outside": lambda m, w, s: 1 / ((m * m).sum((2, 3, 4), keepdim=True).sqrt() + 0.1),
    "no epsilon": lambda m, w, s: norms(m, 0),
    "negative epsilon": lambda m, w, s: norms(m, -1e-3),
    "magnitudes": lambda m, w, s: torch.rsqrt(m.abs().sum((2, 3, 4), keepdim=True) + 1e-8),
    "fourth powers": lambda m, w, s: norms(m * m),
    "twice": lambda m, w, s: norms(m) ** 2,
    "inverse": lambda m, w, s: 1 / norms(m),
    "detached": lambda m, w, s: norms(m).detach(),
    "of the weight alone": lambda m, w, s: norms(w[None]),
    "of other styles": lambda m, w, s: norms(modulated(w, s + 1)),
    "of reversed styles": lambda m, w, s: norms(modulated(w, s.flip(1))),
    "of a transposed weight": lambda m, w, s: norms(modulated(w.transpose(0, 1), s)),
    "of a rounded weight": lambda m, w, s: norms(modulated(w.half().double(), s)),
    "with a learnt gain": lambda m, w, s: norms(m) * s[:, None, :, None, None],
    "with a gain for each output": lambda m, w, s: norms(m) * s[:, :, None, None, None],
}


@pytest.mark.parametrize("name", NEAR_DEMODULATIONS)
@pytest.mark.parametrize("batch", [1, 3])
def test_other_mathematics_is_computed_rightly(name, batch):
    x, w, s = operands(3)
    if batch == 1 and name not in ("exchanged", "over images"):
        x, w, s = operands(1)
    checked(_scaled, x, w, s, NEAR_DEMODULATIONS[name])


@pytest.mark.parametrize("resample", [None, "up", "down", 2, 0.5])
@pytest.mark.parametrize("batch", [1, 2])
def test_a_whole_layer_is_one_call_of_ours(resample, batch, device):
    layer = Styled(USUAL + " clamp", resample).to(device)
    kinds = checked(layer, random(batch, 3, 6, 8, device=device), random(batch, 5, device=device))
    assert kinds.count("modulated") == 1 and kinds.count("resampling") == (
        resample == 2 and batch > 1
    )
    assert not {"convolution", "add", "product", "activation", "clamp"} & set(kinds)


def test_the_epilogue_keeps_its_order():
    x, latent = random(2, 3, 4, 4), random(2, 5)
    steps = "noise", "bias", "act", "gain", "clamp"
    orders = [*itertools.permutations(steps[:4]), *list(itertools.permutations(steps))[::7]]
    for order in (*orders, ("bias", "noise", "bias", "noise", "act", "act")):
        assert "modulated" in checked(Styled(" ".join(order)), x, latent), order


@pytest.mark.parametrize("resample", [None, "up", "down"])
@pytest.mark.parametrize(
    "change",
    [
        *({"epsilon": each} for each in (1e-6, 0.3)),
        *({"padding": each} for each in (2, 3)),
        *({"pads": each} for each in ((2, 2, 2, 2), (0, 3, 2, 0), (-1, 1, 0, -1))),
        {"pads": (0, 0, -1, 0), "padding": 2},
        {"taps": 3},
    ],
    ids=str,
)
def test_other_constants_are_computed_rightly(resample, change, device):
    layer = Styled(USUAL, resample, **change).to(device)
    assert "modulated" in checked(
        layer, random(2, 3, 8, 9, device=device), random(2, 5, device=device)
    )


@pytest.mark.parametrize(("gain", "slope"), [(1.0, 0.3), (-1.0, 0.2), (2.0, -0.2), (0.0, 0.2)])
def test_other_gains_are_computed_rightly(gain, slope):
    for steps in USUAL, "gain noise bias act":
        layer = Styled(steps)
        layer.gain, layer.slope = gain, slope
        assert "modulated" in checked(layer, random(2, 3, 4, 4), random(2, 5))


def _with_addend(x, w, s, addend):
    y = spellings.usual(x, w, s)
    return F.leaky_relu(y + addend * s[0, 0]), y


def _only_activated(x, w, s, addend):
    return _with_addend(x, w, s, addend)[0]


@pytest.mark.parametrize(
    "shape",
    [(), (6,), (5, 1), (5, 6), (3, 1, 1), (3, 1, 1, 1), (3, 3, 1, 1), (3, 5, 6), (3, 3, 5, 6)],
)
def test_what_is_added_keeps_its_axes(shape):
    for function in _with_addend, _only_activated:
        assert "modulated" in checked(function, *operands(3), random(*shape))


def test_a_result_may_be_changed_in_place_as_before():
    layer, x, latent = Styled("bias act gain"), random(1, 3, 4, 4), random(1, 5)
    call, reasons = served(Styled.forward)
    found, expected = (
        torch.autograd.grad(y.mul_(2).sum(), [x, latent])
        for y in (call(layer, x, latent), layer(x, latent))
    )
    assert reasons == [None]
    assert_alike(found, expected)


def test_images_may_be_changed_after_a_blur_as_before():
    layer, source, latent = Styled("bias", "down"), random(1, 3, 6, 6), random(1, 5)
    call, reasons = served(Styled.forward)
    gradients = []
    for function in call, Styled.forward:
        x = source * 1
        y = function(layer, x, latent)
        x.zero_()
        gradients.append(torch.autograd.grad(y.sum(), [source, layer.weight]))
    assert reasons == [None]
    assert_alike(*gradients)


def test_a_second_derivative_is_that_of_the_own_code():
    layer, x, latent = Styled("bias act gain", "up"), random(2, 3, 4, 4), random(2, 5)
    gradients = []
    for function in served(Styled.forward)[0], Styled.forward:
        y = function(layer, x, latent)
        (first,) = torch.autograd.grad((y * y).sum(), latent, create_graph=True)
        gradients.append(torch.autograd.grad((first * first).sum(), [x, layer.weight]))
    assert_alike(*gradients)


@pytest.mark.skipif(not hasattr(torch, "get_autocast_dtype"), reason="autocast is too old")
@pytest.mark.parametrize("resample", [None, "up", 2])
def test_autocast_gives_the_same_dtypes(resample, device):
    layer = Styled("bias act gain", resample).float().to(device)
    x, latent = random(2, 3, 4, 4, device=device).float(), random(2, 5, device=device).float()
    with torch.autocast(device, torch.bfloat16), torch.no_grad():
        assert "modulated" in checked(layer, x, latent, tolerance=0.05)


def test_a_function_that_is_not_known_as_stylegans_needs_a_modulated_convolution():
    from stylegan_ops.families.traced.writing import trace

    x, w, s = operands(2)
    assert trace(spellings.usual, (x, w, s), {}, is_stylegan=False).refusal is None
    blur = x, w[0, 0].detach(), 1, 1, [0] * 4
    assert program_of(spellings.fir_by_groups, *blur).refusal is None
    assert "no modulated" in trace(spellings.fir_by_groups, blur, {}, is_stylegan=False).refusal

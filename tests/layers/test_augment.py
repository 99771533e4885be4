"""The rebound AugmentPipe against one that multiplies matrices."""

import layers_kit as kit
import pytest
import torch

from stylegan_ops.families.nvlabs import augment, transfers


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("options", [None, "xflip rotate90 xint", "rotate hue lumaflip"])
def test_a_seed_gives_the_same_images_and_second_derivatives(
    device, channels, options, monkeypatch
):
    calls, results, function = [], [], augment._augment
    monkeypatch.setattr(augment, "_augment", lambda *a: calls.append(1) or function(*a))
    for rebound in True, False:
        module = kit.load("augment", rebound)
        pipe = module.AugmentPipe(options or module.OPTIONS).to(device)
        torch.manual_seed(0)
        x = torch.randn(16, channels, 10, 14).to(device).requires_grad_()
        y = pipe(x)
        (slope,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True)
        curvature = torch.autograd.grad(slope.square().sum(), x)
        results.append([y, y.stride(), slope, curvature, torch.rand(2, device=device)])
    kit.assert_close(*results)
    assert len(calls) == 1


def test_a_probability_that_changes_while_the_gpu_is_busy(device, monkeypatch):
    monkeypatch.setattr(transfers.Arriving, "is_here", lambda self: False)
    results = []
    for rebound in True, False:
        pipe = kit.load("augment", rebound).AugmentPipe().to(device)
        torch.manual_seed(0)
        x, images = torch.randn(4, 3, 10, 14).to(device), []
        for p in 0.9, 0.9, 0.2, 1.0:
            if device == "cuda":
                torch.cuda._sleep(10**7)
            pipe.p.data.fill_(p)
            images.append(pipe(x))
        results.append(images)
    kit.assert_close(*results)


@pytest.mark.parametrize("option", ["imgfilter", "noise", "cutout"])
def test_other_augmentations_keep_the_repositorys_code(option, monkeypatch):
    monkeypatch.setattr(augment, "_augment", None)
    pipe = kit.load("augment").AugmentPipe()
    setattr(pipe, option, 1)
    assert pipe(torch.ones(1, 3, 8, 8)).shape == (1, 3, 8, 8)

"""Training from one seed, through R1 and path length, goes the same way with and without us."""

import layers_kit as kit
import pytest
import torch
from torch.nn.functional import softplus

from stylegan_ops.compat.nvlabs.conv2d_gradfix import no_weight_gradients

STEPS = 12


def gradient_of(total, source):
    with no_weight_gradients():
        return torch.autograd.grad(total, source, create_graph=True)[0]


def train(G, D, device):
    """Returns each loss of each step, and how far each weight and buffer has moved."""
    real = torch.linspace(0, 90, 4 * 3 * 8 * 8).sin().view(4, 3, 8, 8).to(device)
    tensors = {**G.state_dict(prefix="G."), **D.state_dict(prefix="D.")}
    start = {name: tensor.clone() for name, tensor in tensors.items()}
    # Adam's first steps are the gradient's sign, which turns rounding into whole steps.
    optimisers = {network: torch.optim.SGD(network.parameters(), 0.003, 0.5) for network in (G, D)}
    losses = []

    def draw_latents(seed):
        return kit.latents(4, device, seed)

    def descend(network, loss):
        # A second derivative of zeros, where another way gives none, moves a weight by momentum.
        # On a GPU filtered_lrelu gives its bias none, like NVlabs' kernel. Here the repository has
        # plain PyTorch in that kernel's place, which gives zeros.
        lacks_kernel = device == "cuda" and hasattr(network, "last")
        optimisers[network].zero_grad(**{"set_to_none": False} if lacks_kernel else {})
        loss.backward()
        optimisers[network].step()
        losses.append(loss.item())

    torch.manual_seed(4)
    for step in range(STEPS):
        fake = G(draw_latents(step)).detach()
        descend(D, softplus(D(fake)).mean() + softplus(-D(real)).mean())
        descend(G, softplus(-D(G(draw_latents(STEPS + step)))).mean())
        if step % 2 == 0:
            images = real.clone().requires_grad_()
            descend(D, gradient_of(D(images).sum(), images).square().sum() / len(real))
            w = draw_latents(2 * STEPS + step).requires_grad_()
            fake = G(w)
            lengths = gradient_of((fake * torch.randn_like(fake)).sum() / fake.shape[2], w)
            descend(G, (lengths.square().sum(2).mean(1).sqrt() - 0.5).square().mean().log1p())
    return losses, {name: tensor - start[name] for name, tensor in tensors.items()}


def train_anew(family, device, rebound=True):
    G = kit.generator(family, device, rebound=rebound)
    return train(G, kit.discriminator(family, device, rebound=rebound), device)


@pytest.mark.parametrize("family", kit.FAMILIES)
def test_each_loss_and_the_final_weights_agree(family, device):
    ours, our_moves = train_anew(family, device)
    theirs, their_moves = train_anew(family, device, rebound=False)
    # Most agree to 1e-6, but rounding may carry one value over the kink of a leaky ReLU.
    assert ours == pytest.approx(theirs, rel=5e-3)
    kit.assert_close(our_moves, their_moves, 5e-3, floor=0.01)
    assert max(move.abs().max() for move in their_moves.values()) > 0.01


@pytest.mark.skipif(not hasattr(torch, "use_deterministic_algorithms"), reason="needs torch 1.8")
@pytest.mark.parametrize("family", kit.FAMILIES)
def test_deterministic_mode_repeats_the_training_bit_for_bit(family, device, monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    try:
        (losses, moves), (again, moves_again) = (train_anew(family, device) for _ in range(2))
    finally:
        torch.use_deterministic_algorithms(False)
    assert losses == again
    assert all(torch.equal(moves[name], moves_again[name]) for name in moves)

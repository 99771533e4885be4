"""The loops that the repositories' users really run, with random weights and made-up images.

A training job is the repository's train.py with its own defaults. The others call the function that
its script or app calls. Each runs in its clone, calls `tick` once a turn, and never returns: `tick`
ends it. Nothing here turns stylegan-ops on. `jobs.py` times them, and `agreement.py` compares them.
"""

import argparse
import io
import os
import pickle
import runpy
import sys
import tempfile
import types
from typing import Any, Callable, Dict, NamedTuple, Sequence
from unittest import mock

import numpy as np
import PIL.Image
import torch
from torch.nn import Module

Tick = Callable[[], None]
Loop = Callable[[Tick], None]

DEVICE = "cuda"


class Job(NamedTuple):
    loop: Loop
    repository: str  # On GitHub. Its clone's folder has the same name.
    folder: str = "."  # In the clone.


JOBS: Dict[str, Job] = {}


def job(name: str, repository: str, folder: str = ".") -> Callable[[Loop], Loop]:
    return lambda loop: JOBS.setdefault(name, Job(loop, repository, folder)).loop


def repeat(tick: Tick, turn: Callable[[], object]) -> None:
    while True:
        tick()
        turn()


def roughened(network: Module) -> Any:
    """Fresh networks have zero biases and noise strengths, which would hide a skipped term."""
    for parameter in network.parameters():
        if not parameter.any():
            parameter.data.normal_(0, 0.1)
    return network.to(DEVICE).eval()


def picture(size: int) -> PIL.Image.Image:
    return PIL.Image.fromarray(np.random.randint(0, 255, (16, 16, 3), np.uint8)).resize(
        (size, size)
    )


def noise_image(size: int) -> torch.Tensor:
    return torch.rand(1, 3, size, size, device=DEVICE) * 2 - 1


def train(tick: Tick, size: int, *arguments: str) -> None:
    """A turn begins where train.py fetches a batch. `{0}` in an argument is a folder of its own."""
    iterator = torch.utils.data.dataloader._BaseDataLoaderIter
    fetch = iterator.__next__

    def fetch_and_tick(self: Any) -> Any:
        tick()
        return fetch(self)

    with tempfile.TemporaryDirectory() as folder:
        os.mkdir(f"{folder}/data")
        for index in range(16):
            picture(size).save(f"{folder}/data/{index:03}.png", compress_level=0)
        iterator.__next__ = fetch_and_tick
        PIL.Image.Image.save = lambda *arguments, **options: None  # Sample sheets take seconds.
        sys.argv = ["train.py", *(word.format(folder) for word in arguments)]
        runpy.run_path("train.py", run_name="__main__")


def train_nvlabs(tick: Tick, size: int, *arguments: str) -> None:
    train(
        tick, size, "--outdir={0}/runs", "--data={0}/data", "--gpus=1", "--metrics=none", *arguments
    )


def train_rosinality(tick: Tick, size: int, *arguments: str) -> None:
    """A table in memory takes the place of the database, and nothing is saved."""
    jpeg = io.BytesIO()
    picture(size).save(jpeg, "JPEG")
    sys.modules["lmdb"] = lmdb = mock.MagicMock()
    table = lmdb.open().begin().__enter__()
    table.get = lambda key: b"100000" if key == b"length" else jpeg.getvalue()
    torch.save = lambda *arguments: None
    train(tick, size, f"--size={size}", "--n_sample=4", *arguments, "{0}/data")


ADA, ROSINALITY = "NVlabs/stylegan2-ada-pytorch", "rosinality/stylegan2-pytorch"
SG3T = "--cfg=stylegan3-t", "--batch=16", "--gamma=2", "--cbase=16384"
job("train/ada/256", ADA)(lambda tick: train_nvlabs(tick, 256))
job("train/ada/1024", ADA)(lambda tick: train_nvlabs(tick, 1024))
job("train/rosinality/256", ROSINALITY)(lambda tick: train_rosinality(tick, 256))
job("train/sg3t/256", "NVlabs/stylegan3")(lambda tick: train_nvlabs(tick, 256, *SG3T))


def ada_generator(size: int) -> Any:
    from training.networks import Generator

    options = {"channel_base": 32768, "num_fp16_res": 4, "conv_clamp": 256}
    G = roughened(Generator(512, 0, 512, size, 3, synthesis_kwargs=options))
    return pickle.loads(pickle.dumps(G))


def features(name: str) -> Module:
    """In the place of LPIPS: the same layers, with random weights."""
    import torchvision

    layers = getattr(torchvision.models, name)().features[:-1]
    return torch.nn.Sequential(layers, torch.nn.Flatten()).to(DEVICE).eval().requires_grad_(False)


@job("tune/ada/1024", ADA)
def tune(tick: Tick) -> None:
    """Pivotal tuning, as PTI does it: all the weights, in float32, against one image."""
    G, alex, target = ada_generator(1024).requires_grad_(), features("alexnet"), noise_image(1024)
    w, adam = torch.randn(1, G.num_ws, 512, device=DEVICE), torch.optim.Adam(G.parameters(), 3e-4)

    def step() -> None:
        image = G.synthesis(w, noise_mode="const", force_fp32=True)
        loss = (image - target).square().mean() + (alex(image) - alex(target)).square().mean()
        adam.zero_grad()
        loss.item()
        loss.backward()
        adam.step()

    repeat(tick, step)


@job("projector/ada/1024", ADA)
def project(tick: Tick) -> None:
    import projector

    vgg, loaded = features("vgg16"), mock.Mock()
    loaded.eval().to.return_value = lambda images, **options: vgg(images / 255)
    projector.print = lambda text: text.startswith("step") and tick()
    with mock.patch("dnnlib.util.open_url"), mock.patch("torch.jit.load", return_value=loaded):
        G, target = ada_generator(1024), noise_image(1024)[0] * 127 + 128
        projector.project(G, target, w_avg_samples=100, verbose=True, device=torch.device(DEVICE))


@job("optimise/styleclip/1024", "orpatashnik/StyleCLIP")
def styleclip(tick: Tick) -> None:
    """A step of its optimiser, with a loss on the pixels in the place of CLIP's and ArcFace's."""
    from models.stylegan2.model import Generator

    G, target = roughened(Generator(1024, 512, 8)), noise_image(1024)
    start = torch.randn(1, G.n_latent, 512, device=DEVICE)
    w = start.clone().requires_grad_()
    adam = torch.optim.Adam([w], 0.1)

    def step() -> None:
        image = G([w], input_is_latent=True, randomize_noise=False)[0]
        loss = (image - target).square().mean() + 0.008 * (start - w).square().sum()
        adam.zero_grad()
        loss.backward()
        adam.step()
        loss.item()

    repeat(tick, step)


@job("drag/draggan/512", "XingangPan/DragGAN")
def drag(tick: Tick) -> None:
    import dnnlib
    from training.networks_stylegan2 import Generator
    from viz.renderer import Renderer

    renderer, result = Renderer(disable_timing=True), dnnlib.EasyDict()
    renderer._pkl_data["stylegan2.pkl"] = {"G_ema": roughened(Generator(512, 0, 512, 512, 3))}
    renderer.init_network(result, "stylegan2.pkl")
    step = renderer._render_drag_impl
    repeat(tick, lambda: step(result, [[200, 200]], [[400, 400]], is_drag=True, to_pil=True))


@job("draw/eg3d/512", "NVlabs/eg3d", "eg3d")
def eg3d(tick: Tick) -> None:
    from camera_utils import FOV_to_intrinsics, LookAtPoseSampler
    from training.triplane import TriPlaneGenerator

    rendering = {
        "superresolution_module": "training.superresolution.SuperresolutionHybrid8XDC",
        "superresolution_noise_mode": "none",
        "sr_antialias": True,
        "c_gen_conditioning_zero": False,
        "c_scale": 1,
        "disparity_space_sampling": False,
        "clamp_mode": "softplus",
        "depth_resolution": 48,
        "depth_resolution_importance": 48,
        "ray_start": 2.25,
        "ray_end": 3.3,
        "box_warp": 1,
    }
    sizes = {"channel_base": 32768, "channel_max": 512, "fused_modconv_default": "inference_only"}
    arguments = 512, 25, 512, 512, 3, 4, {"num_layers": 2}, rendering, sizes
    G = TriPlaneGenerator(*arguments, num_fp16_res=0, conv_clamp=None, **sizes)
    G = pickle.loads(pickle.dumps(roughened(G))).requires_grad_(False)
    centre = torch.tensor([0, 0, 0.2], device=DEVICE)
    pose = LookAtPoseSampler.sample(1.57, 1.57, centre, radius=2.7, device=DEVICE)
    lens = FOV_to_intrinsics(18.837, device=DEVICE)
    camera = torch.cat([pose.reshape(1, 16), lens.reshape(1, 9)], 1)
    w = G.mapping(torch.randn(1, 512, device=DEVICE), camera)
    repeat(
        tick, lambda: G.synthesis(w, camera, neural_rendering_resolution=128, noise_mode="const")
    )


def infer(tick: Tick, network: Module, inputs: Sequence[torch.Tensor], **options: object) -> None:
    network = roughened(network)
    with torch.no_grad():
        repeat(tick, lambda: network(*inputs, **options))


@job("invert/e4e/1024", "omertov/encoder4editing")
def invert(tick: Tick) -> None:
    from models.psp import pSp

    options = argparse.Namespace(
        encoder_type="Encoder4Editing", stylegan_size=1024, start_from_latent_avg=False
    )
    with mock.patch.object(pSp, "load_weights"):
        network = pSp(options)
    infer(
        tick, network, [noise_image(256)], randomize_noise=False, resize=False, return_latents=True
    )


@job("restore/gfpgan/512", "TencentARC/GFPGAN")
def gfpgan(tick: Tick) -> None:
    """Versions 1.2 to 1.4. The network needs only a registry and an initialiser of BasicSR."""
    registry = types.SimpleNamespace(register=lambda: lambda kind: kind)
    sys.modules["basicsr.utils.registry"] = mock.Mock(ARCH_REGISTRY=registry)
    sys.modules["basicsr.archs.arch_util"] = mock.Mock()
    for package in "gfpgan", "gfpgan.archs":
        sys.modules[package] = types.ModuleType(package)
        sys.modules[package].__path__ = [os.path.abspath(package.replace(".", "/"))]
    from gfpgan.archs.gfpganv1_clean_arch import GFPGANv1Clean

    options = {"input_is_latent": True, "different_w": True, "sft_half": True}
    network = GFPGANv1Clean(512, 512, 2, None, False, 8, **options)
    infer(tick, network, [noise_image(512)], return_rgb=False)


@job("restore/gpen/512", "yangxy/GPEN", "face_model")
def gpen(tick: Tick) -> None:
    from gpen_model import FullGenerator

    infer(tick, FullGenerator(512, 512, 8, device=DEVICE), [noise_image(512)])


@job("animate/lia/256", "wyhsirius/LIA")
def lia(tick: Tick) -> None:
    from networks.generator import Generator

    start = torch.randn(1, 20, device=DEVICE)
    infer(tick, Generator(256), [noise_image(256), noise_image(256), start])


@job("inpaint/mat/512", "fenglinglwb/MAT")
def mat(tick: Tick) -> None:
    from networks.mat import Generator

    mask, z = (noise_image(512)[:, :1] > -0.5).float(), torch.randn(1, 512, device=DEVICE)
    inputs = [noise_image(512), mask, z, z[:, :0]]
    infer(tick, Generator(512, 0, 512, 512, 3), inputs, noise_mode="const")

"""Time whole jobs in your clone of a StyleGAN repository, on a GPU, with and without the drop-in.

    python benchmarks/jobs.py CLONE [--modes own,ops-only,default,graphs] [--json FILE]

CLONE is stylegan2-ada-pytorch, stylegan3 or rosinality's stylegan2-pytorch. Weights are random.
`draw` is inference, `project` one step of latent optimisation, and `train` an average step of the
repository's own loss with lazy regularisation, augmentation and Adam. Times are medians of wall
time, in ms. Each mode runs in a process of its own:

    own       the repository on its own kernels, which it compiles as it always does. Only
              `grid_sample` is ours, since NVlabs' has no second derivative on a current torch
    ops-only  as under `stylegan-ops run --ops-only`
    default   as under `stylegan-ops run`
    graphs    as under `stylegan-ops run --graphs`; no training
    compile   `ops-only` under torch.compile(mode="reduce-overhead"); only drawing
"""

import argparse
import fnmatch
import gc
import json
import os
import pickle
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, NamedTuple, Tuple

import torch

MODES = ("own", "ops-only", "default", "graphs", "compile")
TASKS_OF_MODE = {"graphs": ("draw", "project"), "compile": ("draw",)}
STEPS = 16  # The period of the lazy regularisers.
AUGMENTATIONS = (
    *("xflip", "rotate90", "xint", "scale", "rotate", "aniso", "xfrac"),
    *("brightness", "contrast", "lumaflip", "hue", "saturation"),
)
Rows = Dict[str, Dict[str, Any]]


class Job(NamedTuple):
    task: str
    network: str
    size: int
    batch: int

    def __str__(self) -> str:
        return "/".join(map(str, self))


def jobs(clone: Path, size: int, batches: Tuple[int, ...]) -> Iterator[Job]:
    if (clone / "training/networks_stylegan3.py").exists():
        networks = ["sg3t", "sg3r"]
    elif (clone / "training/networks.py").exists():
        networks = ["ada"]
    elif (clone / "model.py").exists():
        networks = ["rosinality"]
    else:
        sys.exit(f"{clone} is no clone of stylegan2-ada-pytorch, stylegan3 or stylegan2-pytorch")
    for network in networks:
        yield from (Job("draw", network, size, batch) for batch in batches)
        yield Job("project", network, size, 1)
    yield from (Job("train", network, size, 4) for network in networks if network != "rosinality")
    if networks == ["ada"]:
        yield Job("train", "ada", size // 4, 32)


def roughened(network: Any) -> Any:
    """Fresh networks have zero biases and noise strengths, which would hide a skipped term."""
    for parameter in network.parameters():
        if not parameter.any():
            parameter.data.normal_(0, 0.1)
    return network.cuda()


def nvlabs_networks(job: Job) -> Tuple[Any, Any]:
    """A generator and a discriminator as train.py would configure them."""
    shape = {"c_dim": 0, "img_resolution": job.size, "img_channels": 3}
    base = 32768 if job.size >= 512 else 16384
    common = {"channel_base": base, "num_fp16_res": 4, "conv_clamp": 256}
    if job.network == "ada":
        from training import networks

        G = networks.Generator(z_dim=512, w_dim=512, synthesis_kwargs=common, **shape)
    else:
        from training import networks_stylegan2 as networks
        from training import networks_stylegan3

        options = {**common, **shape, "mapping_kwargs": {"num_layers": 2}}
        if job.network == "sg3r":
            options.update(conv_kernel=1, channel_base=2 * base, channel_max=1024)
            options.update(use_radial_filters=True)
        G = networks_stylegan3.Generator(z_dim=512, w_dim=512, **options)
    return roughened(G), roughened(networks.Discriminator(**shape, **common))


def generator(job: Job) -> Tuple[Callable[[torch.Tensor], torch.Tensor], torch.Tensor]:
    """A frozen generator as a function from its latents w to images, and such latents."""
    if job.network == "rosinality":
        from model import Generator

        G = roughened(Generator(job.size, 512, 8)).eval().requires_grad_(False)
        w = torch.randn(job.batch, G.n_latent, 512, device="cuda")
        return lambda w: G([w], input_is_latent=True, randomize_noise=False)[0], w
    G = pickle.loads(pickle.dumps(nvlabs_networks(job)[0])).eval().requires_grad_(False)
    w = torch.randn(job.batch, G.num_ws, 512, device="cuda")
    return lambda w: G.synthesis(w, noise_mode="const"), w


def draw(job: Job, mode: str) -> Callable[[], Any]:
    synthesis, w = generator(job)
    if mode == "compile":
        synthesis = torch.compile(synthesis, mode="reduce-overhead")
    return torch.no_grad()(lambda: synthesis(w))


def project(job: Job, mode: str) -> Callable[[], Any]:
    synthesis, w = generator(job)
    w.requires_grad_()
    target = torch.randn(job.batch, 3, job.size, job.size, device="cuda")
    return lambda: torch.autograd.grad((synthesis(w) - target).square().sum() / job.size, w)


def train(job: Job, mode: str) -> Callable[[], Any]:
    from torch_utils.ops import conv2d_gradfix, grid_sample_gradfix
    from training import augment, loss

    conv2d_gradfix.enabled = grid_sample_gradfix.enabled = True
    if mode == "own":
        from stylegan_ops.compat.nvlabs.grid_sample_gradfix import grid_sample

        grid_sample_gradfix.grid_sample = grid_sample
    G, D = (network.train().requires_grad_(False) for network in nvlabs_networks(job))
    pipe = augment.AugmentPipe(**dict.fromkeys(AUGMENTATIONS, 1)).requires_grad_(False).cuda()
    pipe.p.fill_(0.5)
    device = torch.device("cuda")
    phases = [("Gmain", G, 1), ("Dmain", D, 1), ("Dreg", D, 16)]
    if job.network == "ada":
        losses, extra = loss.StyleGAN2Loss(device, G.mapping, G.synthesis, D, pipe), {"sync": True}
        phases.append(("Greg", G, 4))
    else:
        losses, extra = loss.StyleGAN2Loss(device, G, D, pipe), {"cur_nimg": 0}
    adam = {net: torch.optim.Adam(net.parameters(), 1e-5, betas=(0.0, 0.99)) for net in (G, D)}
    real = torch.randn(job.batch, 3, job.size, job.size, device=device)
    labels = torch.zeros(job.batch, 0, device=device)

    def steps() -> None:
        for step in range(STEPS):
            for phase, network, interval in phases:
                if step % interval == 0:
                    adam[network].zero_grad(set_to_none=True)
                    network.requires_grad_(True)
                    z = torch.randn(job.batch, 512, device=device)
                    losses.accumulate_gradients(
                        phase, real, labels, z, labels, gain=interval, **extra
                    )
                    network.requires_grad_(False)
                    adam[network].step()

    return steps


def measure(job: Job, mode: str, kernels: int) -> Dict[str, Any]:
    is_training = job.task == "train"
    steps, warm_ups, repeats = (STEPS, 1, 1) if is_training else (1, 5, 15)
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = is_training, not is_training
    gc.collect()
    torch.cuda.empty_cache()
    torch.manual_seed(0)
    call = {"draw": draw, "project": project, "train": train}[job.task](job, mode)

    def once() -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e3 / steps

    for _ in range(warm_ups):
        once()
    torch.cuda.reset_peak_memory_stats()
    row: Dict[str, Any] = {"ms": round(statistics.median(once() for _ in range(repeats)), 2)}
    row["peak MiB"] = torch.cuda.max_memory_allocated() >> 20
    row["reserved MiB"] = torch.cuda.max_memory_reserved() >> 20  # Only this counts a graph's.
    if kernels:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            once()
        events = [
            (round(event.self_device_time_total / 1e3 / steps, 3), event.count / steps, event.key)
            for event in profile.key_averages()
            if event.self_device_time_total
        ]
        row["GPU ms"] = round(sum(event[0] for event in events), 2)
        row["launches"] = round(sum(event[1] for event in events))
        row["kernels"] = [(*event[:2], event[2][:200]) for event in sorted(events)[::-1][:kernels]]
    return row


def check_own_kernels() -> None:
    """stylegan2-ada-pytorch goes on in plain PyTorch if its kernels don't load."""
    for name in "bias_act", "upfirdn2d":
        module = sys.modules.get(f"torch_utils.ops.{name}")
        if getattr(module, "_inited", False) and module._plugin is None:
            sys.exit(f"the repository could not load its own {name} kernels; see --prelude")


def run_mode(options: argparse.Namespace) -> None:
    """In a process of its own. Writes its rows to `options.json` as they come."""
    mode = options.worker
    os.chdir(options.clone)
    sys.path.insert(0, str(options.clone))
    if mode != "own":
        import stylegan_ops

        stylegan_ops.install(ops_only=mode in ("ops-only", "compile"), graphs=mode == "graphs")
    elif options.prelude:
        runpy.run_path(str(options.prelude))
    rows: Rows = {}
    for job in jobs(options.clone, options.size, options.batches):
        is_wanted = any(fnmatch.fnmatch(str(job), glob) for glob in options.only.split(","))
        if is_wanted and job.task in TASKS_OF_MODE.get(mode, [job.task]):
            row = measure(job, mode, options.kernels)
            if mode == "own":
                check_own_kernels()
            rows[str(job)] = row
            options.json.write_text(json.dumps(rows))
            print(mode, job, {key: row[key] for key in row if key != "kernels"}, flush=True)


def parse() -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).resolve()

    def numbers(text: str) -> Tuple[int, ...]:
        return tuple(map(int, text.split(",")))

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("clone", type=path)
    add("--modes", default="own,ops-only,default,graphs", help="ratios are to the first")
    add("--only", default="*", help="globs of names such as draw/ada/1024/8, with commas between")
    add("--size", type=int, default=1024, help="of the images, in pixels")
    add("--batches", type=numbers, default=(1, 8), help="for drawing; 1,8 by default")
    add("--kernels", type=int, default=0, help="also profile, and keep this many kernels")
    add("--prelude", type=path, help="your own Python file, to run first in the mode `own`")
    add("--json", type=path, help="write the results here")
    add("--worker", choices=MODES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not set(options.modes.split(",")) <= set(MODES):
        parser.error(f"--modes takes {', '.join(MODES)}; got {options.modes}")
    if not torch.cuda.is_available():
        parser.error("these jobs need an NVIDIA GPU")
    return options


def main() -> int:
    options = parse()
    if options.worker:
        run_mode(options)
        return 0
    modes, failed = options.modes.split(","), []
    results: Dict[str, Rows] = {}
    for mode in modes:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "rows.json")
            file.write_text("{}")
            command = [sys.executable, *sys.argv, "--worker", mode, "--json", str(file)]
            off = {"STYLEGAN_OPS_OFF": "1"} if mode == "own" else {}
            if subprocess.run(command, env={**os.environ, **off}).returncode:
                failed.append(mode)
            for job, row in json.loads(file.read_text()).items():
                results.setdefault(job, {})[mode] = row
        if options.json:
            report = {"gpu": torch.cuda.get_device_name(), "torch": torch.__version__}
            report.update(failed=failed, jobs=results)
            options.json.write_text(json.dumps(report, indent=1) + "\n")

    print(f"\n{'ms (times as fast)':28}" + "".join(f"{mode:>18}" for mode in modes))
    for job, rows in results.items():
        cells = dict.fromkeys(modes, "")
        for mode, row in rows.items():
            ratio = f" ({rows[modes[0]]['ms'] / row['ms']:.2f})" if modes[0] in rows else ""
            cells[mode] = f"{row['ms']:.2f}{ratio}"
        print(f"{job:28}" + "".join(f"{cell:>18}" for cell in cells.values()))
    if failed:
        print(f"failed: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())

"""The table of what Python and the libraries have removed. docs/mends.md lists it for users.

A name is written ``module:attribute``, where the attribute may be a class's, or a submodule.
A module at the top level has no colon. This file is only data: lookups.py acts on it at run time,
and `doctor` reads it to predict. It runs while Python starts, so its rows are plain classes, which
are quicker to define than named tuples.
"""

from typing import Dict, Iterator, List, Optional, Tuple, Union


class Moved:
    """A name that has an exact equivalent.

    new              alternatives, separated by spaces. The first that exists is used
    only_for         the only module that is given the equivalent, if not all are
    with_submodules  whether the old name was a package that came with its submodules imported
    may_remain       whether the old name may remain, as a function that only raises
    """

    def __init__(
        self,
        old: str,
        new: str,
        only_for: Optional[str] = None,
        with_submodules: bool = False,
        may_remain: bool = False,
    ) -> None:
        self.old, self.new, self.only_for = old, new, only_for
        self.with_submodules, self.may_remain = with_submodules, may_remain


class Changed:
    """A function that refuses a call which it once took.

    retry    given the function and the refused call's arguments, it makes the equivalent call
    refusal  matches the refusal, written as ``Type: message``
    sign     matches source code that seems to make such a call
    keyword  the function is left as it is while it has a parameter of this name
    """

    def __init__(
        self, old: str, retry: str, refusal: str, sign: str, keyword: Optional[str] = None
    ) -> None:
        self.old, self.retry, self.refusal = old, retry, refusal
        self.sign, self.keyword = sign, keyword


class Gone:
    """A name that has no exact equivalent, or may lose it. It is explained where it is missing."""

    def __init__(self, old: str, advice: str) -> None:
        self.old, self.advice = old, advice


Row = Union[Moved, Changed, Gone]

_OURS = f"{__package__}.equivalents"
_PACKAGING = ("packaging", "pip._vendor.packaging", "setuptools._vendor.packaging")
_EXTENSIONS = "torch.utils.cpp_extension"
_TORCHSCRIPT = {
    "_serialization": "load save",
    "_script": "script script_method interface",
    "_trace": "trace trace_module",
    "_freeze": "freeze optimize_for_inference",
    "_async": "fork wait",
    "_fuser": "set_fusion_strategy",
}


def _moved(source: str, target: str, names: str) -> Tuple[Row, ...]:
    """Rows for names that went from one module to another. ``a=b`` says that a became b."""
    pairs = (name.split("=") for name in names.split())
    return tuple(Moved(f"{source}:{pair[0]}", f"{target}:{pair[-1]}") for pair in pairs)


def _lost_keyword(keyword: str, retry: str, *functions: str) -> Tuple[Row, ...]:
    refusal, sign = f"^TypeError: .*'{keyword}'", rf"\b{keyword}\s*="
    return tuple(Changed(old, f"{_OURS}:{retry}", refusal, sign, keyword) for old in functions)


def _gone(module: str, names: str, advice: str) -> Tuple[Row, ...]:
    return tuple(Gone(f"{module}:{name}", advice) for name in names.split())


#: The rows, by the name under which `--verbose` and `doctor` report them.
TABLE: Dict[str, Tuple[Row, ...]] = {
    "python": (
        *_moved("collections", "collections.abc", "Callable Container Hashable Iterable Iterator"),
        *_moved("collections", "collections.abc", "Mapping MutableMapping MutableSequence"),
        *_moved("collections", "collections.abc", "MutableSet Sequence Set Sized"),
        Moved("inspect:getargspec", f"{_OURS}:getargspec"),
        Moved("plistlib:Dict", "builtins:dict"),
        Gone("imp", "use importlib, or delete the import if nothing uses it"),
        Gone("time:clock", "use time.perf_counter or time.process_time"),
    ),
    "distutils": (
        Moved("distutils.util:strtobool", f"{_OURS}:strtobool"),
        Moved("distutils.version:LooseVersion", f"{_OURS}:LooseVersion"),
        Gone("distutils", "pip install setuptools"),
    ),
    "pkg-resources": (
        Moved(
            "pkg_resources:parse_version",
            " ".join(f"{home}.version:parse" for home in (*_PACKAGING, "torch._vendor.packaging")),
        ),
        Moved("pkg_resources:packaging", " ".join(_PACKAGING), with_submodules=True),
        Gone("pkg_resources", 'pip install "setuptools<81"'),
    ),
    # While it is imported, torch's module takes only base classes, and `load` has no use for them.
    "setuptools": (
        Moved("setuptools:Command", f"{_OURS}:NeedsSetuptools", _EXTENSIONS),
        Moved("setuptools.command.build_ext:build_ext", f"{_OURS}:NeedsSetuptools", _EXTENSIONS),
    ),
    "numpy": (
        *_moved("numpy", "builtins", "bool complex float int object str unicode=str"),
        *_moved("numpy", "numpy", "Inf=inf Infinity=inf infty=inf PINF=inf NaN=nan NAN=nan"),
        *_moved("numpy", "numpy", "float_=float64 complex_=complex128 int0=intp bool8=bool_"),
        *_moved("numpy", "numpy", "string_=bytes_ unicode_=str_ mat=asmatrix row_stack=vstack"),
        *_moved("numpy", "numpy", "product=prod cumproduct=cumprod round_=round trapz=trapezoid"),
        *_moved("numpy", "numpy", "alltrue=all sometrue=any"),
        *_moved("numpy", "numpy.exceptions", "AxisError ComplexWarning RankWarning"),
        Moved("numpy:VisibleDeprecationWarning", "numpy.exceptions:VisibleDeprecationWarning"),
        Moved("numpy:math", "math"),
        *_moved("numpy.lib", "numpy", "pad"),
        *(
            Moved(f"numpy.lib:{name}", f"numpy.lib._{name}_impl")
            for name in ("arraysetops", "function_base", "shape_base", "type_check")
        ),
        *_lost_keyword("interpolation", "with_method", "numpy:percentile", "numpy:quantile"),
        Changed(
            "numpy:fromstring",
            f"{_OURS}:from_bytes",
            "^ValueError: The binary mode of fromstring",
            r"\.fromstring\(",
        ),
        Gone("numpy:cast", "write np.asarray(x, dtype)"),
        Gone("numpy:ndarray.tostring", "write tobytes"),
    ),
    "pillow": (
        *_moved("PIL.Image", "PIL.Image", "ANTIALIAS=LANCZOS CUBIC=BICUBIC LINEAR=BILINEAR"),
        Moved("PIL.ImageFont:FreeTypeFont.getsize", f"{_OURS}:getsize"),
        Gone("PIL.ImageDraw:ImageDraw.textsize", "take the size from textbbox"),
    ),
    "scipy": (
        *_lost_keyword("disp", "with_error_estimate", "scipy.linalg:sqrtm"),
        *_moved("scipy.integrate", "scipy.integrate", "trapz=trapezoid"),
        *_moved("scipy.integrate", "scipy.integrate", "cumtrapz=cumulative_trapezoid"),
        Gone(
            "scipy.integrate:simps", "use simpson, which treats an even count of samples otherwise"
        ),
        *_gone(
            "scipy.misc",
            "imread imresize imsave toimage",
            "use Pillow or imageio, and scale float images to 0..255 yourself",
        ),
    ),
    "scikit-image": (
        Moved("skimage.measure:compare_ssim", f"{_OURS}:compare_ssim"),
        Moved("skimage.measure:compare_psnr", f"{_OURS}:compare_psnr"),
        *_lost_keyword(
            "multichannel",
            "with_channel_axis",
            "skimage.filters:gaussian",
            "skimage.transform:rescale",
        ),
        # It ignores keywords that it does not know, and then finds the colour axis too short.
        Changed(
            "skimage.metrics:structural_similarity",
            f"{_OURS}:with_channel_axis",
            "^ValueError: win_size exceeds",
            r"\bmultichannel\s*=",
            "multichannel",
        ),
    ),
    "matplotlib": (Moved("matplotlib.cm:get_cmap", "matplotlib.pyplot:get_cmap"),),
    "torch": (
        Moved("torch._six:container_abcs", "collections.abc"),
        Moved("torch._six:int_classes", "builtins:int"),
        Moved("torch._six:string_classes", f"{_OURS}:string_classes"),
        *_moved("torch._six", "math", "inf nan"),
        Moved("torch._utils:_accumulate", "itertools:accumulate"),
        *_lost_keyword("use_cuda", "with_use_device", "torch.autograd.profiler:profile.__init__"),
        Moved(
            "torch.nn.modules.linear:_LinearWithBias",
            "torch.nn.modules.linear:NonDynamicallyQuantizableLinear",
        ),
        Gone("torch:_six", "take the name from Python's own library"),
        Gone("torch.utils:serialization.load_lua", "convert the file with torch 0.4.1"),
        *_gone("torch", "rfft irfft", "use torch.fft, which gives complex tensors"),
    ),
    "torchscript": (
        *(
            row
            for module, names in _TORCHSCRIPT.items()
            for row in _moved("torch.jit", f"torch.jit.{module}", names)
        ),
        *_gone(
            "torch.jit",
            " ".join(_TORCHSCRIPT.values()),
            "install torch 2.14 or older, which has TorchScript, or move to torch.export",
        ),
    ),
    "linalg": tuple(
        Moved(f"torch:{owner}{name}", f"{__package__}.linalg:{name}", may_remain=True)
        for name in ("cholesky", "eig", "lstsq", "matrix_rank", "qr", "solve", "symeig")
        for owner in ("", "Tensor.")
    ),
    "sampler": (
        Changed(
            "torch.utils.data.sampler:Sampler.__init__",
            f"{_OURS}:without_data_source",
            r"^TypeError: .*__init__\(\) takes (exactly one|no) ",
            r"\)\.__init__\(dataset\)",
            "data_source",
        ),
    ),
    "adam-betas": (
        Changed(
            "torch.optim.adam:Adam.__init__",
            f"{_OURS}:with_float_betas",
            "^ValueError: betas must be either both floats",
            r"betas\s*=\s*[\[(]\s*0\s*,",
        ),
    ),
    "torchvision": (
        Moved("torchvision.models:utils", "torchvision._internally_replaced_utils"),
        *_gone(
            "torchvision.io",
            "read_video read_video_timestamps VideoReader write_video",
            "use imageio or TorchCodec",
        ),
    ),
    "functional-tensor": (
        Moved(
            "torchvision.transforms:functional_tensor", "torchvision.transforms._functional_tensor"
        ),
    ),
    # `save_image` hands its keywords to `make_grid`.
    "image-range": _lost_keyword("range", "with_value_range", "torchvision.utils:make_grid"),
}

#: StyleGAN code does not start without these. In it, only a handler at the failing line stops them.
NEEDED_TO_START = (
    *("distutils", "pkg-resources", "setuptools", "functional-tensor"),
    *("sampler", "adam-betas", "image-range"),
)


def rows() -> Iterator[Tuple[str, Row]]:
    """Each row, after the name of its mend."""
    return ((mend, row) for mend, group in TABLE.items() for row in group)


def dotted(row: Row) -> str:
    """The old name as a program writes it."""
    return row.old.replace(":", ".")


def home(row: Row) -> str:
    """The module that the old name was in."""
    return row.old.partition(":")[0]


MOVED = {dotted(row): (mend, row) for mend, row in rows() if isinstance(row, Moved)}
CHANGED = {dotted(row): (mend, row) for mend, row in rows() if isinstance(row, Changed)}
GONE = {dotted(row): row for _, row in rows() if isinstance(row, Gone)}
#: The modules in which a lookup or a call may need the table, each with its mends and rows.
HOMES: Dict[str, List[Tuple[str, Row]]] = {}
for _mend, _row in rows():
    if not isinstance(_row, Gone):
        HOMES.setdefault(home(_row), []).append((_mend, _row))


def advice(name: str) -> Optional[str]:
    """What to do about a dotted name that is gone, or that lies in a module that is gone."""
    while name and name not in GONE:
        name = name.rpartition(".")[0]
    return GONE[name].advice if name else None

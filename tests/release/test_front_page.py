"""The front page and the tags' pages, in a real browser."""

import json
import os
import venv
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest
from release_kit import (
    ARM,
    CELLS,
    LINUX,
    REPOSITORY,
    VERSION,
    WINDOWS,
    a_check,
    entry,
    make_build,
    program,
    run,
)
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from stylegan_factory import project
from stylegan_factory.builder import Builder
from stylegan_factory.index import site
from stylegan_factory.index.checks import Gpu
from stylegan_factory.verify.server import serving

MARKUP = '</script><img id="injected" src="x"><a href="a-9+evil-py3-none-any.whl">&amp;'
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-dev-shm-usage"""
UP_TO_86 = (50, 60, 70, 75, 80, 86)


def write_site(out):
    """All platforms, with checks, a waiver, a yanked cell and a yanked universal wheel."""
    for sms, cells in {
        UP_TO_86: [*(f"{tag}-{LINUX}" for tag in CELLS), f"pt112cu116-{WINDOWS}"],
        (80, 86): [f"pt112cu116.slim-{LINUX}"],
        (*UP_TO_86, 90, 100, 120): [f"universal-{LINUX}", f"universal-{WINDOWS}", "universal-any"],
        (75, 80, 87, 90, 100, 110, 120): [f"universal-{ARM}", f"pt210cu128-{ARM}"],
    }.items():
        make_build(out, *cells, sms=sms, verified=False)
    gpu = a_check(gpus=[Gpu(MARKUP, 90, "13.0", ["bias_act.compute_86.ptx"])])
    image = Builder("docker", "quay.io/manylinux_cuda/manylinux_2_28_x86_64_cuda12_9")
    changes = {
        f"pt112cu116-{LINUX}": {"checks": [gpu, a_check(stand_in=True)], "builder": image},
        f"pt112cu116-{WINDOWS}": {"checks": [a_check(host="wine")]},
        f"pt210cu128-{ARM}": {"waiver": "torch has no such build yet"},
        f"pt29cu130-{LINUX}": {"yanked": MARKUP},
        f"universal-{WINDOWS}": {"yanked": "wrong signs"},
    }
    wheels = [replace(entry(out, cell), **change) for cell, change in changes.items()]
    site.write(out, site.read(out) | {wheel.file: wheel for wheel in wheels})


def start_browser(*flags):
    options = webdriver.ChromeOptions()
    options.binary_location = program("google-chrome", "chromium")
    for flag in (*FLAGS.split(), *flags):
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    root = tmp_path_factory.mktemp("front")
    write_site(root / "project")
    with serving(root) as address:
        yield f"{address}/project/"


@pytest.fixture(scope="module")
def browser():
    # Without its cache of whole pages, Back loads the page anew, which is the hard case.
    with start_browser("--disable-features=BackForwardCache") as driver:
        yield driver


@pytest.fixture
def page(browser, url):
    browser.get("about:blank")  # Loading the same address again would keep the fields.
    browser.get(url)
    yield lambda name: browser.find_element(By.ID, name)
    assert browser.get_log("browser") == []


def paste(page, text):
    page("version").parent.execute_script(
        "arguments[0].select(); document.execCommand('insertText', false, arguments[1])",
        page("version"),
        text,
    )


def pick(page, **choices):
    for name, value in choices.items():
        Select(page(name)).select_by_value(value)


COLLECT_ENV = """PyTorch version: 1.12.1 Is debug build: False CUDA used to build PyTorch: 11.3
    ROCM used to build PyTorch: N/A Python version: 3.8.10 CUDA runtime version: 12.2.140
    CPU: x86"""
PASTES = {
    ("torch 1.12, CUDA 11.6", "pt112cu116/"): [
        "1.12.1+cu116",
        "1.12.1 11.6",
        "1.12.1+cu116 11.6",
        "pytorch==1.12.1 cudatoolkit=11.6",
        "Python 3.8, torch 1.12.1+cu116",
        "Python 3.10, CUDA 11.6, PyTorch 1.12",
        "numpy 1.21.5, Python 2.7, 1.12.1+cu116",
        "I have 1.12.1 with CUDA 11.6",
        "Version: v1.12.1+cu116",
        "Ubuntu 20.04, 1.12.1, CUDA 11.6.2",
        "pytorch 1.12.1 py3.7_cuda11.6_cudnn8.3.2_0",
        "numpy==1.21.0 torchvision==0.13.1+cu116 torch==1.12.1+cu116",
        "pytorch-lightning==1.7.0 pytorch=1.12 pytorch-cuda=11.6",
        "pip install torch==1.12.1 --extra-index-url https://example.org/whl/cu116",
        "torch-1.12.1%2Bcu116-cp38-cp38-linux_x86_64.whl",
        "CUDA Version: 12.2, torch.__version__ = '1.12.1+cu116'",
    ],
    ("torch 1.12, CUDA 11.3", "pt112cu113/"): [" '1.12.0+cu113' ", COLLECT_ENV],
    ("torch 2.10, CUDA 12.8", "pt210cu128/"): [
        "torch==2.10.0+cu128",
        "2.10.0.dev20251101+cu128",
        "pytorch 2.10.0 cuda128_mkl_py311_h1234_300",
    ],
    ("torch 2.1, CUDA 12.8", ""): ["2.1.0+cu128"],
    ("torch 1.7, CUDA 11.0", ""): ["1.7.1+cu110"],
    ("torch 1.7, CUDA 9.2", ""): ["1.7.1+cu92"],
    ("torch 1.12, no CUDA version", ""): ["1.12.1", "torch 1.12.1 on Python 3.10"],
    ("torch 1.12, built for CPU", ""): ["1.12.1+cpu", "1.12.1 None", "pytorch=1.12 cpuonly"],
    ("torch 2.10, built for ROCm", ""): ["2.10.0+rocm12.8"],
    ("torch 2.9, CUDA 13.0", ""): ["2.9.1+cu130"],  # Its only wheel is yanked.
    (None, ""): [
        "+cpu",
        "<b>nonsense",
        "Python 3.8",
        "CUDA 11.6",
        "torchaudio 2.10.0+cu128",
        "Python 2.7",
        "Python 2.7.18",
        "numpy 1.21.5",
        "1.21.5",
        "Name: scipy Version: 1.7.3",
        "h5py (2.10.0)",
        "numpy-1.9.3-cp36.whl",
        "scikit-learn 1.0.2",
        "numpy.__version__ = '1.8.2'",
        "My Python version is 2.7",
    ],
}


def test_a_paste_is_read_back_and_gives_its_command(page, url):
    for (read, tag), pastes in PASTES.items():
        for pasted in pastes:
            paste(page, pasted)
            said = f"Read: {read}." if read else "No torch version was found in that."
            assert page("read").text == said, pasted
            assert page("command").text == f"pip install stylegan-ops -f {url}{tag}", pasted
        assert page("wheel").text.startswith(f"{VERSION}+{tag[:-1]}," if tag else f"{VERSION},")
        assert page("simple").text == f"{url}{tag}simple/"
        assert page("switch").text.endswith(f"--no-deps stylegan-ops -f {url}{tag}")


def test_it_names_errors_that_the_docs_explain_and_links_pages_that_exist(page):
    docs = project.ROOT / "docs"
    cures = page("cures").text.splitlines()
    assert len(cures) > 3
    assert all(error in (docs / "troubleshooting.md").read_text() for error in cures)
    links = [link.get_attribute("href") for link in page("docs").find_elements(By.TAG_NAME, "a")]
    names = {link.removeprefix(f"{REPOSITORY}/blob/HEAD/docs/") for link in links}
    assert "dropin.md" in names and names <= {path.name for path in docs.iterdir()}


def test_each_copy_button_fills_the_clipboard(page, browser, url):
    for button, command in {
        "copy": f"pip install stylegan-ops -f {url}",
        "copy-run": "stylegan-ops run train.py",
        "copy-notebook": "import stylegan_ops; stylegan_ops.install()",
        "copy-doctor": "stylegan-ops doctor",
        "copy-switch": f"pip install --force-reinstall --no-deps stylegan-ops -f {url}",
    }.items():
        page(button).click()
        WebDriverWait(browser, 30, 0.02).until(lambda _, name=button: page(name).text == "Copied")
        page("version").send_keys(Keys.CONTROL, "a", "v")
        assert page("version").get_attribute("value") == command


def test_each_copy_button_has_a_name_of_its_own(page, browser):
    names = [button.accessible_name for button in browser.find_elements(By.TAG_NAME, "button")]
    assert len(set(names)) == 5 and names[0] == "Copy the install command"


@pytest.mark.slow
@pytest.mark.skipif("STYLEGAN_OPS_TEST_INDEX" not in os.environ, reason="needs a real build")
def test_the_copied_command_installs_a_real_wheel_whose_kernels_run(page, browser, serve, tmp_path):
    browser.get(serve(Path(os.environ["STYLEGAN_OPS_TEST_INDEX"])))
    paste(page, "1.12.1+cu116")
    page("copy").click()
    WebDriverWait(browser, 30, 0.02).until(lambda _: page("copy").text == "Copied")
    page("version").send_keys(Keys.CONTROL, "a", "v")
    command = page("version").get_attribute("value")

    # A new environment, which borrows pip, torch and all else but this package from the tests'.
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/python*/site-packages")
    for path in Path(find_spec("torch").origin).parents[1].iterdir():
        if "stylegan" not in path.name:
            (packages / path.name).symlink_to(path)
    shell = f'pip() {{ python -m pip "$@"; }}; {command} >&2 && stylegan-ops doctor --json'
    variables = {"PATH": f"{tmp_path}/bin", "PIP_NO_INDEX": "1", "STYLEGAN_OPS_STRICT": "1"}
    run("/bin/sh", "-c", f"{shell} > report.json", env=variables, cwd=tmp_path)
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["wheel"]["version"] == f"{VERSION}+pt112cu116"


def test_picking_a_version_a_list_and_a_system(page, url):
    known = [option.text for option in Select(page("known")).options[1:]]
    assert known == ["2.10+cu128", "1.12+cu116", "1.12+cu113", "1.7+cu111"]
    pick(page, known="1.12+cu116")
    assert page("command").text.endswith("/pt112cu116/")
    pick(page, list="slim")
    assert page("command").text.endswith("/pt112cu116.slim/")
    pick(page, platform=WINDOWS)
    assert page("command").text.endswith("/pt112cu116/")
    assert not page("list").is_displayed()
    pick(page, platform="any")
    assert page("command").text.endswith(url)


def test_it_says_whether_the_wheel_covers_a_card(page):
    assert all(name in page("cards").text for name in ("RTX 30", "RTX 40", "RTX 50", "T4"))
    pick(page, card="RTX 5090")
    assert page("covered").text == "It covers the RTX 5090 (sm_120)."
    pick(page, known="2.10+cu128")
    assert "through PTX" in page("covered").text
    pick(page, known="1.12+cu116", card="RTX 4090")
    assert page("covered").text == "It covers the RTX 4090 (sm_89)."
    assert not page("warning").is_displayed()

    pick(page, list="slim")
    dropped = "drops these cards: GTX 900, P100, GTX 10, P40, V100, T4, GTX 16, RTX 20."
    assert page("warning").text == f"The slim list {dropped}"
    pick(page, card="T4")
    assert "no code for the T4 (sm_75). The universal wheel covers it" in page("warning").text
    assert page("covered").text == ""

    paste(page, " ")
    pick(page, platform=ARM, card="Jetson Orin")
    assert page("covered").text == "It covers the Jetson Orin (sm_87)."
    pick(page, card="Jetson Xavier")
    assert "no code for the Jetson Xavier (sm_72). The operators still" in page("warning").text


def test_a_torch_that_cannot_use_the_card_is_told_so_and_given_one_that_can(page):
    for pasted, card, cause, better in [
        ("1.12.1+cu102", "RTX 3090", "CUDA 10.2, and the card needs 11.0 or newer", "1.12+cu113"),
        ("1.12.1+cpu", "RTX 3060", "CPU", "1.12+cu113"),
        ("1.6.0+cu101", "A100", "CUDA 10.1, and the card needs 11.0 or newer", "1.7+cu110"),
        ("1.12.1+cu116", "H100", "CUDA 11.6, and the card needs 11.8 or newer", "2.0+cu118"),
        ("2.1.0+cu121", "RTX 5070", "CUDA 12.1, and the card needs 12.8 or newer", "2.7+cu128"),
        ("2.10.0+cu128", "GTX 1080 Ti", "CUDA 12.8, without sm_61", "2.10+cu126"),
        ("2.16.0+cu132", "V100", "CUDA 13.2, without sm_70", "2.14+cu126"),
    ]:
        paste(page, pasted)
        pick(page, card=card)
        assert page("warning").text.startswith(f"This torch cannot use the {card},")
        assert page("warning").text.endswith(f"built for {cause}. First install torch {better}.")
        assert page("covered").text == ""
        paste(page, better)
        assert page("covered").text.startswith(f"It covers the {card}")
        assert not page("warning").is_displayed()
    paste(page, "1.12.1")  # PyPI's is for CUDA 10.2.
    pick(page, card="RTX 3090")
    assert page("warning").text.startswith("Not every torch can use the RTX 3090: torch 1.12+cu113")


def test_it_names_the_driver(page, browser, url):
    assert page("drivers").text.splitlines() == [
        "450.80.02 or newer",
        "For B200, B300, RTX 50, RTX PRO 6000: 525.60.13 or newer",
    ]
    pick(page, known="2.10+cu128", card="H100")  # That wheel has only PTX for it.
    assert page("drivers").text == "For the H100: one for CUDA 12.8 or newer"
    browser.get(f"{url}pt112cu116/")
    assert "452.39 or newer" in browser.find_element(By.TAG_NAME, "table").text


def test_a_yanked_universal_wheel_leaves_a_way_to_kernels(page, browser, url, serve, tmp_path):
    pick(page, platform=WINDOWS)
    assert page("command").text == f"pip install stylegan-ops -f {url}pt112cu116/"
    assert "universal wheel is missing or yanked" in page("why").text

    out = make_build(tmp_path / "site", "universal-any")
    make_build(out, f"universal-{WINDOWS}", version="0.0.1")
    browser.get(address := f"{serve(out)}/")
    pick(page, platform=WINDOWS)
    assert page("command").text == f"pip install stylegan-ops==0.0.1 -f {address}"
    pick(page, platform=ARM)
    assert page("command").text == f"pip install stylegan-ops -f {address}"
    assert page("warning").text.startswith("This system gets no kernels. Its wheels with kernels")
    assert page("warning").text.endswith(f"ci/factory build --only universal-{ARM}")


def test_it_says_plainly_what_gets_no_kernels(page):
    pick(page, platform="any")
    assert page("warning").text.startswith("This system gets no kernels. The operators still")
    pick(page, platform=LINUX)
    paste(page, "2.10.0+rocm7.0")
    assert page("warning").text.startswith("ROCm devices get no kernels.")


def test_too_old_a_torch_is_told_so(page):
    page("version").send_keys("1.4.0", Keys.ENTER)
    pick(page, card="V100")
    assert page("unsupported").text.startswith("torch 1.4 is not supported. Install 1.6 or newer")
    field = page("version").rect
    assert 0 < page("unsupported").rect["y"] - (field["y"] + field["height"]) < 20
    assert page("covered").text == ""
    paste(page, "1.6.0")
    assert not page("unsupported").is_displayed()


def test_after_back_the_menus_and_the_command_agree(page, browser, url):
    pick(page, known="1.12+cu116", list="slim", card="A100")
    page("table").click()
    browser.find_element(By.LINK_TEXT, "pt17cu111").click()
    browser.back()
    values = [page(name).get_attribute("value") for name in ("version", "known", "list", "card")]
    assert values == ["1.12+cu116", "1.12+cu116", "slim", "A100"]
    assert page("command").text.endswith(f"{url}pt112cu116.slim/")
    assert page("table").get_property("open")

    pick(page, platform=WINDOWS)
    browser.get(f"{url}pt17cu111/")
    browser.back()
    assert page("platform").get_attribute("value") == WINDOWS
    assert page("command").text.endswith(f"{url}pt112cu116/")


def test_a_tags_page_has_the_command_and_a_way_back(page, browser, url):
    browser.get(f"{url}pt29cu130/")
    assert page("warning").text.startswith("Every wheel here is yanked.")
    assert browser.find_elements(By.ID, "command") == []
    browser.get(f"{url}pt112cu116.slim/index.html")
    assert page("command").text == f"pip install stylegan-ops -f {url}pt112cu116.slim/"
    assert page("copy").is_displayed()
    assert "No code for: K80, GTX 900" in browser.find_element(By.TAG_NAME, "table").text
    page("back").click()
    assert page("command").text == f"pip install stylegan-ops -f {url}"


def test_it_shows_checks_waivers_and_yanks_as_text(page, browser):
    assert page("verified").text.startswith("Audit only")
    paste(page, "1.12.1+cu116")
    assert page("verified").text.startswith(f"CPU and {MARKUP} (compute_86.ptx) beside torch")
    paste(page, "2.9.1+cu130")
    assert f"yanked ({MARKUP})" in page("why").text
    page("table").click()
    for text in ("Waived: torch has no such", f"Yanked: {MARKUP}", "Built in quay.io/", "Wine"):
        assert text in page("table").text
    assert browser.find_elements(By.ID, "injected") == []


def test_it_fits_a_phone(page, browser, url):
    phone = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    measure = """
        const widths = [...document.querySelectorAll("td.long")].map((cell) => cell.offsetWidth);
        return [document.documentElement.scrollWidth, Math.min(...widths)]"""
    try:
        pick(page, known="1.12+cu116", list="slim")
        page("table").click()
        sizes = [browser.execute_script(measure)]
        browser.get(f"{url}pt112cu116/")
        sizes.append(browser.execute_script(measure))
        labels = browser.execute_script("""
            const cells = [...document.querySelectorAll("tbody tr:first-child td.long")];
            return cells.map((cell) => getComputedStyle(cell, "::before").content)""")
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert all(whole == 360 and narrowest_text > 300 for whole, narrowest_text in sizes)
    assert labels == ['"Cards"', '"NVIDIA driver"', '"What ran"']


def test_it_links_no_local_version_and_loads_nothing(page, browser):
    paste(page, "1.12.1+cu116")
    links = browser.execute_script("return [...document.links].map((link) => link.pathname)")
    assert sorted(link.split("-")[1] for link in links if ".whl" in link) == [VERSION] * 4
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []

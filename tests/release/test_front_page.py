"""The front page, in a real browser."""

import os
from dataclasses import replace

import pytest
from release_kit import CELLS, VERSION, a_check, entry, make_build, program
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from stylegan_factory.index import site
from stylegan_factory.index.checks import Gpu
from stylegan_factory.verify.server import serving

MARKUP = '</script><img id="injected" src="x"><a href="a-9+evil-py3-none-any.whl">&amp;'
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-dev-shm-usage"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    root = tmp_path_factory.mktemp("front")
    cells = [f"{tag}-linux_x86_64" for tag in CELLS]
    others = ["universal-any", "universal-win_amd64", "pt112cu116-win_amd64"]
    out = make_build(root / "project", *cells, *others, verified=False)
    gpu = a_check(gpus=[Gpu(MARKUP, 90, "13.0", ["bias_act.compute_86.ptx"])])
    site.add_checks(out, {entry(out, "pt112cu116-linux_x86_64").sha256: [gpu]})
    manifest = site.read(out)
    for cell in ("pt29cu130-linux_x86_64", "universal-win_amd64"):
        wheel = entry(out, cell)
        manifest[wheel.file] = replace(wheel, yanked=MARKUP)
    site.write(out, manifest)
    with serving(root) as address:
        yield f"{address}/project/"


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = program("google-chrome", "chromium")
    for flag in FLAGS.split():
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def page(browser, url):
    browser.get(url)
    yield lambda name: browser.find_element(By.ID, name)
    assert browser.get_log("browser") == []


@pytest.mark.parametrize(
    ("pasted", "tag"),
    [
        ("1.12.1+cu116", "pt112cu116/"),
        (" '1.12.0+cu113' ", "pt112cu113/"),
        ("torch==2.10.0+cu128", "pt210cu128/"),
        ("2.10.0.dev20251101+cu128", "pt210cu128/"),
        ("1.12.1 11.6", "pt112cu116/"),
        ("1.12.1+cu116 11.6", "pt112cu116/"),
        ("pytorch 1.12.1 py3.7_cuda11.6_cudnn8.3.2_0", "pt112cu116/"),
        ("2.1.0+cu128", ""),
        ("1.6.0", ""),
        ("1.7.1+cu110", ""),
        ("1.12.1+cu102", ""),
        ("1.12.1+cpu", ""),
        ("+cpu", ""),
        ("2.10.0+rocm12.8", ""),
        ("2.9.1+cu130", ""),  # its only wheel is yanked
        ("<b>nonsense", ""),
    ],
)
def test_a_pasted_version_gives_its_command(page, url, pasted, tag):
    page("version").send_keys(pasted, Keys.ENTER)
    assert page("command").text == f"pip install stylegan-ops -f {url}{tag}"
    assert page("wheel").text.startswith(f"{VERSION}+{tag[:-1]}," if tag else f"{VERSION},")
    assert page("simple").text == f"{url}{tag}simple/"


def test_picking_a_version_a_list_and_a_system(page, url):
    known = Select(page("known"))
    assert [option.text for option in known.options[1:]] == [
        "2.10+cu128",
        "1.12+cu116",
        "1.12+cu113",
        "1.7+cu111",
    ]
    known.select_by_value("1.12+cu116")
    assert page("command").text.endswith("/pt112cu116/")
    Select(page("list")).select_by_visible_text("slim")
    assert page("command").text.endswith("/pt112cu116.slim/")
    Select(page("platform")).select_by_value("win_amd64")
    assert page("command").text.endswith("/pt112cu116/")
    assert not page("list").is_displayed()
    Select(page("platform")).select_by_value("any")
    assert page("command").text.endswith(url)
    assert "plain PyTorch" in page("images").text


def test_too_old_a_torch_is_told_so(page):
    page("version").send_keys("1.4.0")
    assert "needs torch 1.6" in page("why").text


def test_copy_fills_the_clipboard(page, browser):
    command = page("command").text
    page("copy").click()
    WebDriverWait(browser, 30).until(lambda _: page("copy").text == "Copied")
    page("version").send_keys(Keys.CONTROL, "v")
    assert page("version").get_attribute("value") == command


def test_it_shows_what_ran_as_text(page, browser):
    assert page("verified").text.startswith("Audit only")
    page("version").send_keys("1.12.1+cu116")
    assert page("verified").text.startswith(
        f"CPU and {MARKUP} (compute_86.ptx) beside torch 1.12.1"
    )
    assert browser.find_elements(By.ID, "injected") == []


def test_it_links_no_local_version_and_loads_nothing(page, browser):
    page("version").send_keys("1.12.1+cu116")
    links = browser.execute_script("return [...document.links].map((link) => link.pathname)")
    assert sorted(link.split("-")[1] for link in links if ".whl" in link) == [VERSION] * 3
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []

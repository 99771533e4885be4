"""The printed remedy, run as printed, against the index that `ci/test` built."""

import functools
import http.server
import json
import os
import threading
import venv
from pathlib import Path

import pytest
import torch
from harness import processes


@pytest.fixture
def index_url():
    folder = os.environ.get("STYLEGAN_OPS_TEST_INDEX")
    if not folder:
        pytest.skip("needs the index that ci/test builds")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
def test_the_remedy_mends_the_wheel_and_leaves_torch_alone(index_url, tmp_path):
    venv.create(tmp_path, with_pip=True)
    (site,) = tmp_path.glob("lib/python*/site-packages")
    # This environment borrows the tests' torch, and everything beside it but our package.
    for path in Path(torch.__file__).parents[1].iterdir():
        if not (site / path.name).exists() and not path.name.lstrip("_").startswith(
            ("stylegan", "pip", "setuptools", "distutils")
        ):
            (site / path.name).symlink_to(path)

    def shell(command, status=0):
        path = f"{tmp_path}/bin:/usr/bin:/bin"
        options = {"PATH": path, "PYTHONPATH": None, "PIP_NO_INDEX": 1, "status": status}
        return processes.run("sh", "-c", command, **options).stdout

    shell(f"pip install --no-deps stylegan-ops -f {index_url}/pt112cu116/")
    built = site / "stylegan_ops" / "native" / "built"
    record = json.loads((built / "record.json").read_text())
    (built / "record.json").write_text(json.dumps(dict(record, index_url=index_url)))
    (built / record["library"]["file"]).write_bytes(b"cut")
    before = shell("pip freeze")

    (remedy,) = [
        line.split(":", 1)[1]
        for line in shell("stylegan-ops doctor", status=1).splitlines()
        if line.startswith("Remedy:")
    ]
    assert "torch" not in shell(remedy)

    report = json.loads(shell("stylegan-ops doctor --json"))
    assert report["wheel"]["version"].endswith("+pt112cu116")
    assert report["torch"]["version"] == torch.__version__
    assert shell("pip freeze") == before
    assert (site / "torch").is_symlink()

"""How hard a wheel is compressed."""

import zipfile

from stylegan_factory import project
from stylegan_factory.build.compression import compress


def test_a_wheel_over_its_budget_is_compressed_harder_and_stays_whole(tmp_path):
    content = b"".join(path.read_bytes() for path in project.ROOT.glob("csrc/common/*"))
    with zipfile.ZipFile(tmp_path / "in.whl", "w") as wheel:
        wheel.writestr("file", content)

    def size(budget):
        compress(tmp_path / "in.whl", tmp_path / "out.whl", budget)
        with zipfile.ZipFile(tmp_path / "out.whl") as wheel:
            assert wheel.read("file") == content
        return (tmp_path / "out.whl").stat().st_size

    usual = size(len(content))
    assert size(usual - 1) < size(usual) == usual

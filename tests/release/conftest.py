from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("release_kit")


@pytest.fixture
def serve():
    """Serve a folder on loopback until the test ends, and give its address."""
    from stylegan_factory.verify.server import serving

    with ExitStack() as stack:
        yield lambda folder: stack.enter_context(serving(folder))


@pytest.fixture
def write_matrix(tmp_path):
    def write(index_url, waivers="{}"):
        path = tmp_path / "matrix.yaml"
        path.write_text(
            f"index-url: {index_url}\n"
            "torch: {1.12: [11.3, 11.6], 2.9: [13.0]}\n"
            "arch: [default]\n"
            "platform: [linux_x86_64, win_amd64]\n"
            f"waivers: {waivers}\n"
        )
        return path

    return write


@pytest.fixture
def changelog(tmp_path, monkeypatch):
    """In place of the project's, with a section for this version."""
    from stylegan_factory import project
    from stylegan_factory.publish import description

    path = tmp_path / "CHANGELOG.md"
    path.write_text(f"## {project.version()}\n\nIt is quicker.\n")
    monkeypatch.setattr(description, "CHANGELOG", str(path))
    return path

"""The line that each finished step prints."""

from types import SimpleNamespace

from stylegan_factory.compile.progress import Progress


def test_the_time_left_follows_the_work_left_and_this_machine_s_pace():
    steps = [SimpleNamespace(title=f"step {n}", work=work) for n, work in enumerate([900, 500, 2])]
    times = iter([0, 1850, 2850, 2855])  # Four times as slow as two nominal cores.
    progress = Progress(steps, jobs=2, clock=lambda: next(times))
    assert [progress.after(step) for step in steps] == [
        "[1/3 in 30:50, about 16 min left] step 0",
        "[2/3 in 47:30, about 10 s left] step 1",
        "[3/3 in 47:35] step 2",
    ]

"""`run` starts whatever it is given, on any Python, and says when the drop-in is lost."""

import os
import shutil
import sys

import pytest
from dropin_kit import COMMAND, PACKAGE, execute, output, write

from stylegan_ops.dropin.processes import children

RUN = [*COMMAND, "run"]
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX")

# These programs need no torch, which keeps them quick.
IS_ON = "any(getattr(f, 'hooks', None) for f in __import__('sys').meta_path)"
SHOW = f"import sys; print({IS_ON}, __name__, sys.argv[1:], sys.flags.optimize, sys.path[0])"


@pytest.mark.parametrize(
    "line",
    [
        ["-u", "show.py"],
        ["-c", SHOW],
        ["-W", "ignore", "-Oum", "show"],
        ["-mshow"],
        ["-E", "show.py"],
        ["-OEc", SHOW],
        ["-X", "faulthandler", "-E", "-m", "show"],
        ["-I", "show.py"],
    ],
    ids=lambda line: " ".join(line)[:24],
)
def test_pythons_own_options(tmp_path, line):
    write(tmp_path, {"show.py": SHOW})
    line = [*line, "-u", "--trust"]
    plain = output(sys.executable, *line, cwd=tmp_path)
    ours = output(*RUN, "--device", "cuda", *line, cwd=tmp_path)
    assert ours.split(None, 1) == ["True", plain.split(None, 1)[1]]


def test_options_reach_the_program():
    names = ("OPS_ONLY", "GRAPHS", "DEVICE", "TRUST")
    program = f"import os; print(*(os.environ.get('STYLEGAN_OPS_' + n) for n in {names}))"
    line = [*RUN, "--ops-only", "--graphs", "--device=cpu", "-c", program]
    result = execute(*line)
    assert result.stdout.split() == ["1", "1", "cpu", "None"]


@posix_only
@pytest.mark.parametrize("first_line", ["", "#!/bin/sh -e", "#!/no/such/bash"])
def test_a_shell_script(tmp_path, first_line):
    write(tmp_path, {"show.py": SHOW, "train.sh": f'{first_line}\npython show.py "$@"\n'})
    result = execute(*RUN, "train.sh", "two words", cwd=tmp_path, PATH=os.defpath)
    assert result.stdout.startswith("True __main__ ['two words']") and result.stderr == ""


@pytest.mark.parametrize(
    "line, is_lost",
    [
        ("export PYTHONPATH=.", True),
        ("PYTHONPATH=$PWD python a.py; echo $PYTHONPATH", True),
        ("unset PYTHONPATH", True),
        ("export PYTHONPATH=.:$PYTHONPATH", False),
        ('PYTHONPATH="$(dirname $0)/..":$PYTHONPATH python a.py', False),
        ('export PYTHONPATH="a b:${PYTHONPATH}"', False),
        ("set PYTHONPATH=.;%PYTHONPATH%", False),
        ("# PYTHONPATH=.", False),
    ],
)
def test_which_lines_reset_the_path(line, is_lost, capsys):
    children.check_script(line, "\n" + line)
    assert (f"line 2 of {line} resets PYTHONPATH" in capsys.readouterr().err) == is_lost


def test_torchs_compile_workers_are_not_reported(capsys):
    command = [sys.executable, "torch/_inductor/compile_worker/__main__.py"]
    assert children._for_child(command, {"PYTHONPATH": "."}) == command
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    "statement, is_lost",
    [
        ("os.environ['PYTHONPATH'] = '.'; call(child)", True),
        ("call(child, env={**os.environ, 'PYTHONPATH': '.'})", True),
        ("os.environ['PYTHONPATH'] += os.pathsep + '.'; call(child)", False),
    ],
)
def test_a_program_that_resets_the_path_is_told(statement, is_lost):
    child = f"child = [sys.executable, '-c', {f'print({IS_ON})'!r}]"
    result = execute(
        *RUN, "-c", f"import os, sys; from subprocess import call; {child}; {statement}"
    )
    assert result.stdout.split() == [str(not is_lost)]
    assert ("resets PYTHONPATH" in result.stderr) == is_lost


@pytest.mark.skipif(
    sys.version_info < (3, 11) or os.name == "nt", reason="._pth on POSIX is 3.11's"
)
def test_a_portable_python_and_its_children(tmp_path):
    python = shutil.copy(os.path.realpath(sys.executable), str(tmp_path / "python"))
    (tmp_path / "python._pth").write_text("\n".join([*sys.path[1:], str(PACKAGE.parent), ""]))
    main = f"""
        import multiprocessing, subprocess, sys
        print(sys.flags.isolated, {IS_ON}, flush=True)
        if __name__ == "__main__" and len(sys.argv) == 1:
            subprocess.call([sys.executable, __file__, "child"])
            worker = multiprocessing.get_context("spawn").Process(target=int)
            worker.start()
            worker.join()
    """
    write(tmp_path, {"main.py": main})
    run = [python, "-m", "stylegan_ops", "run"]
    assert output(*run, "main.py", cwd=tmp_path).splitlines() == ["1 True"] * 3
    assert "stylegan-ops enable" in execute(*run, "/bin/sh", "-c", ":").stderr
    assert "`import site`" in execute(*run[:-1], "enable").stderr


@pytest.mark.parametrize("flags, value", [(["--off"], ""), ([], "yes")])
def test_it_can_be_off_for_one_command(flags, value):
    path = os.pathsep.join([children.STARTUP, str(PACKAGE.parent)])
    said = output(*RUN, *flags, "-c", SHOW, PYTHONPATH=path, STYLEGAN_OPS_OFF=value)
    assert said.startswith("False")


def test_a_program_without_stylegan_code_is_never_parsed(tmp_path):
    write(tmp_path, {"mine.py": "import json, decimal"})
    loaded = output(*RUN, "-c", "import mine, sys; print(*sys.modules)", cwd=tmp_path).split()
    assert "stylegan_ops.dropin.hooks" in loaded
    assert not {"torch", "stylegan_ops.recognition.syntax"} & set(loaded)


def test_a_network_of_another_kind_loads_neither_the_tables_nor_the_tracer(tmp_path):
    network = """
        import torch
        class ResBlock(torch.nn.Module):
            def forward(self, fmap):
                return fmap
        class Generator(ResBlock):
            pass
    """
    write(tmp_path, {"mine.py": network})
    loaded = output(*RUN, "-c", "import mine, sys; print(*sys.modules)", cwd=tmp_path).split()
    assert "stylegan_ops.dropin.tracing" in loaded
    assert not [each for each in loaded if each.startswith("stylegan_ops.families.")]
    assert "stylegan_ops.reads" not in loaded


def test_a_child_with_the_previous_release_keeps_to_its_own_finder(tmp_path):
    hooks = """
        import sys
        def activate():
            print("active")
            for finder in sys.meta_path:
                if type(finder).__name__ == "StyleganOpsFinder":
                    finder.hooks = sys.modules[__name__]
    """
    write(tmp_path, {"stylegan_ops/__init__.py": "", "stylegan_ops/dropin/hooks.py": hooks})
    write(tmp_path, {"mine.py": "print('imported')"})
    path = os.pathsep.join([children.STARTUP, str(tmp_path)])
    said = output(sys.executable, "-c", "import mine", PYTHONPATH=path)
    assert said.split() == ["active", "imported"]


def test_commands_beside_a_broken_torch_and_a_damaged_package(tmp_path):
    ignored = shutil.ignore_patterns("built", "ops", "bench", "*.json")
    shutil.copytree(str(PACKAGE), str(tmp_path / "stylegan_ops"), ignore=ignored)
    write(tmp_path, {"torch.py": "raise OSError('libtorch is broken')"})

    def command(*words):
        return execute(*COMMAND, *words, PYTHONPATH=str(tmp_path))

    assert command("--version").stdout.startswith("stylegan-ops ")
    assert command("run", "-c", "print(1)").stdout == "1\n"
    for words in (["disable", "--help"], ["--help"]):
        assert "disable" in command(*words).stdout
    failure = command("bench")
    assert failure.returncode == 1 and "doctor" in failure.stderr
    assert "Traceback" not in failure.stderr

"""The job cannot tell that it is watched."""

import re
import sys

import pytest
from support.commands import REPOSITORY, loadertop, write_script
from support.scenarios import JOBS, Recorded, once, plain, recorded, run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def fill(folder):
        for name, command in {"plain": plain, "recorded": recorded}.items():
            done = run(command(JOBS / "unchanged.py", "--", "-o", "a b"), folder, expect=1, PYTHONUNBUFFERED="1")
            (folder / name).write_text(done.stdout)

    return once(tmp_path_factory, "unchanged", fill)


def section(folder, run_name, name):
    text = re.sub(r"0x[0-9a-f]+", "0x", (folder / run_name).read_text())
    if sys.version_info < (3, 11):  # where a frame cannot take itself out of a traceback
        text = re.sub(r'  File "<loadertop hook.*\n', "", text)
    return text.partition(f"## {name}\n")[2].partition("## ")[0]


@pytest.mark.parametrize(
    ("name", "proof"),
    [
        ("interpreter", "'--', '-o', 'a b']"),
        ("batches", "[('tuple',), ('(1, 2)',)]"),
        ("objects", "_MultiProcessingDataLoaderIter'> 3 True"),
        ("start_method", "None"),
        ("exceptions", "skipped <class 'ValueError'>\ntensor([6, 7])"),
        ("tracebacks", "Caught KeyError in DataLoader worker process 0"),
        ("warned", "UserWarning: Length of IterableDataset"),
        ("lifetimes", "[None, None, None] [0]"),
        ("own_fetchers", "[0, 2] [0, 2] [0, 2]"),
        ("constructors", "freed True"),
        ("interrupts", "swallowed 0 4"),
        ("leaving", "ValueError: a bad sample"),
    ],
)
def test_the_job_prints_the_same(folder, name, proof):
    assert section(folder, "recorded", name) == section(folder, "plain", name)
    assert proof in section(folder, "plain", name)


def test_that_job_was_recorded_in_full_even_after_its_interrupts(folder):
    run = Recorded(folder / "run.ltop")
    assert [loader.spent.samples for loader in run.named_like("AfterInterrupts")] == [12]
    assert (run.notes, run.snapshot.run.exit_code) == ((), 1)


def test_the_users_own_sitecustomize_runs_and_is_the_one_in_sys_modules(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("MARK = 'customized'\n")
    script = write_script("import sitecustomize, sys; print(sitecustomize.MARK, sys.path); sys.exit(7)")
    outputs = [
        run(command(script), tmp_path, expect=7, PYTHONPATH=str(tmp_path / "site")).stdout
        for command in (plain, recorded)
    ]
    assert outputs[0] == outputs[1]
    assert outputs[0].startswith("customized [")


def test_importing_loadertop_and_watching_load_nothing_heavy(tmp_path):
    script = write_script("""
        import sys, loadertop
        list(loadertop.watch([[1]])), loadertop.record
        print(sorted({"torch", "textual", "numpy", "msgspec", "psutil", "rich"} & set(sys.modules)))
    """)
    assert run(plain(script), tmp_path).stdout == run(recorded(script), tmp_path).stdout == "[]\n"


def test_watch_works_in_an_interpreter_that_has_no_loadertop(tmp_path):
    run([sys.executable, "-m", "venv", "--without-pip", "bare"], tmp_path)
    python = tmp_path / "bare" / "bin" / "python"
    script = write_script("""
        import loadertop
        with loadertop.record():
            print(sum(map(sum, loadertop.watch([[1, 2], [3]], "bare"))), loadertop.__file__)
    """)
    assert "No module named 'loadertop'" in run([python, script], tmp_path, expect=1).stderr
    assert run(recorded(script, python=python), tmp_path).stdout == f"6 {REPOSITORY}/loadertop/__init__.py\n"
    assert Recorded("run.ltop").counts("bare") == (1, 2, 3)


def test_a_forked_child_keeps_the_files_that_it_opens_in_place_of_inherited_ones():
    script = write_script(
        """
        import os, loadertop
        list(loadertop.watch([[1]] * 3))
        if os.fork() == 0:
            os.closerange(3, 64)
            files = [os.open("own", os.O_WRONLY | os.O_CREAT | os.O_APPEND) for _ in range(3, 64)]
            list(loadertop.watch([[1]] * 3))
            print(sum(os.write(file, b"x") for file in files), flush=True)
            os._exit(0)
        os.wait()
        """
    )
    assert loadertop(script).stdout == "61\n"

"""Findings, profiles, stages and stacks in reports and exports."""

import json
from pathlib import Path

import pytest
from support.diagnosed import diagnosed_run
from support.simulated import SimulatedRun
from support.synthetic import MS, simple_run


def test_json(cli):
    report = cli("report", diagnosed_run(is_stalled=True), "--json").json
    (loader,), (stall,) = report["loaders"], report["stalls"]
    assert [(each["id"], each["severity"]) for each in report["findings"]] == [
        ("stuck-worker", "critical"),
        ("cpu-bound", "warning"),
        ("epoch-startup", "warning"),
    ]
    stuck = report["findings"][0]
    assert (stuck["loader"], stuck["lost_s"], stuck["evidence"]["worker"]) == (loader["name"], 3, 1)
    assert loader["hot_spots"][0] == {"function": "Blur.__call__", "file": "data.py", "line": 12, "share": 0.75}
    assert loader["transforms"] == [{"name": "Blur", "share": 0.75}]
    assert loader["fetch_shares"] == pytest.approx({"cpu": 0.8, "queued": 0.05, "blocked": 0.15})
    assert loader["stages"][1] == {"path": ["augment", "blur"], "where": "workers", "count": 9, "total_s": 0.9}
    assert [frame["function"] for frame in stall["stack"]] == [
        "median",
        "Blur.__call__",
        "Compose.__call__",
        "Clips.__getitem__",
    ]


def test_text(cli):
    lines = [" ".join(line.split()) for line in cli("report", diagnosed_run(is_stalled=True)).out.splitlines()]
    assert lines[1].startswith("Worker 1 was last seen stalled on sample 333 for 3.0s, in Blur.__call__ (data.py:12)")
    assert {
        "75% Blur.__call__ (data.py:12) source_of_line(12)",
        "augment / blur workers 9 100 ms 900 ms",
        "median (lib.py:13) source_of_line(13)",
    } <= set(lines)
    assert any(line.startswith("Fix: Set persistent_workers=True (predicted: +") for line in lines)


def test_html_has_them_as_text(cli):
    cli("report", diagnosed_run(is_stalled=True), "--html", "run.html")
    page = Path("run.html").read_text()
    for part in ("<strong>cpu-bound</strong>", "<mark>  12      source_of_line(12)</mark>", "[b]decode (data.py:11)"):
        assert part in page


def test_silence_by_option_and_by_setting(cli):
    def ids(*options):
        report = cli("report", "run.ltop", "--json", *options).json
        return [[each["id"] for each in report[key]] for key in ("findings", "silenced_findings")], report["verdict"]

    diagnosed_run()
    assert ids("--silence", "cpu_bound")[0] == [["epoch-startup"], ["cpu-bound"]]
    Path("config/loadertop").mkdir(parents=True)
    Path("config/loadertop/settings.json").write_text('{"silenced": ["epoch-startup", "of a later release"]}')
    lists, verdict = ids("--silence", "cpu-bound")
    assert lists == [[], ["cpu-bound", "epoch-startup"]]
    assert verdict.endswith("of the time. Silenced: cpu-bound, epoch-startup.")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["report", "--silence", "cpu-bond"], "no finding 'cpu-bond'. Did you mean cpu-bound?"),
        (["demo", "xyzzy"], "no scenario 'xyzzy'. There are no-workers, "),
        (["demo", "--fixed"], "--fixed needs a scenario"),
        (["export", "--format", "speedscope", "-o", "out", "run.ltop"], "has no sampled stacks"),
    ],
)
def test_bad_input(cli, args, cause):
    simple_run("run.ltop")
    assert cause in cli(*args).refusal()


def test_speedscope(cli):
    cli("export", diagnosed_run(), "--format", "speedscope", "-o", "run.json")
    document = json.loads(Path("run.json").read_text())
    frames, whole = document["shared"]["frames"], document["profiles"][0]
    assert [each["name"].partition(": ")[2] for each in document["profiles"]] == [
        "fetches",
        "fetches of the first epoch",
        "fetches of later epochs",
    ]
    assert (whole["type"], whole["endValue"], sum(whole["weights"])) == ("sampled", 20_000, 20_000)
    assert [frames[at]["name"] for at in whole["samples"][0]] == [
        "Clips.__getitem__",
        "Compose.__call__",
        "Blur.__call__",
        "median",
    ]


def test_stages_are_spans_in_the_trace(cli):
    cli("export", diagnosed_run(), "--format", "perfetto", "-o", "run.json")
    (span,) = [each for each in json.loads(Path("run.json").read_text())["traceEvents"] if each["name"] == "blur"]
    assert (span["ph"], span["dur"], span["args"]) == ("X", 1_000_000, {"calls": 9, "spent_us": 900_000})


def test_a_fetch_that_other_threads_compute_for_is_not_called_blocked(cli):
    path = SimulatedRun(2).play(fetch=100 * MS, cpu=0.1, work=lambda task: {"other_cpu": 85 * MS}).finish()
    report = cli("report", path, "--json").json
    assert report["findings"][0]["id"] == "cpu-bound"
    assert report["loaders"][0]["fetch_shares"] == pytest.approx({"cpu": 0.95, "queued": 0, "blocked": 0.05})

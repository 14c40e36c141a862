import json
import os
import signal
import stat
import subprocess
import sysconfig
from pathlib import Path

import pytest
from click.testing import CliRunner

from hmc_conformance import Report
from hmc_conformance.cli import main
from hmc_conformance.commands import _output
from hmc_conformance.commands._files import refuse_unwritable, write_whole
from hmc_conformance.errors import InputError
from hmc_conformance.render import html, junit

STORED = Path(__file__).parents[2] / "stored"
POINT = "--problem p.json --position 0,0,0 --momentum 1,1,1"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("old.json", "helper.py", "problem.json"):
        Path(name).write_text("old")
    os.symlink("problem.json", "link.json")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        (".", "folder"),
        ("new/", "folder"),
        ("missing/report.json", "No such file"),
        ("old.json/report.json", "Not a directory"),
        ("x" * 300, "too long"),
        ("helper.py", "not an earlier report"),
        ("./problem.json", "overwrite an input"),
        ("link.json", "overwrite an input"),
    ],
)
def test_a_path_is_refused_and_nothing_is_touched(path, cause):
    before = sorted(os.listdir())
    with pytest.raises(InputError, match=cause):
        refuse_unwritable(path, ["problem.json"])
    assert sorted(os.listdir()) == before


def test_a_failed_write_leaves_the_old_file_and_no_draft(monkeypatch):
    def fill_the_disk(path, data):
        path.write_text(data[:1].decode())
        raise OSError(28, "No space left on device")

    before = sorted(os.listdir())
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(InputError, match="No space"):
        write_whole("old.json", "new")
    assert Path("old.json").read_text() == "old"
    assert sorted(os.listdir()) == before


def test_a_link_and_its_files_mode_survive():
    os.chmod("problem.json", 0o640)
    write_whole("link.json", "new")
    assert Path("problem.json").read_text() == "new"
    assert stat.S_IMODE(os.stat("problem.json").st_mode) == 0o640


def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        refuse_unwritable("pipe")
        write_whole("pipe", "new")
        assert reader.read() == "new"


def run(words):
    return CliRunner().invoke(main, words.split())


@pytest.fixture
def earlier():
    """A problem, and an earlier run's reports."""
    run("problem p.json")
    report = Report.model_validate_json((STORED / "report-1.json").read_text("utf-8"))
    report = report.model_copy(update={"verdict": "conforms", "summary": "An earlier run."})
    Path("r.json").write_text(report.model_dump_json(), "utf-8")
    Path("r.xml").write_text(junit.render(report), "utf-8")
    Path("r.html").write_text(html.render(report), "utf-8")


@pytest.mark.parametrize(
    "content",
    [
        b"x,y\n1,2\n",
        b"\x93NUMPY\x01",
        (STORED / "problem-1.json").read_bytes(),
        b'{"format_version": 1, "verdict": "guilty"}',
        b"[1, 2]",
        b'<?xml version="1.0"?>\n<testsuites name="pytest tests"/>',
        b"<!doctype html>\n<html>\n<head>\n<title>My page</title>",
    ],
    ids=lambda content: content[:20].hex(),
)
@pytest.mark.parametrize(
    "words",
    [
        "draws --problem p.json --json mine chain.csv",
        "draws --problem p.json --html mine --mistyped",
        "check adapter.py --junit mine",
        f"trajectory {POINT} --json mine",
    ],
)
def test_no_command_replaces_what_is_not_a_report(words, content):
    Path("mine").write_bytes(content)
    assert run(words).exit_code == 2
    assert Path("mine").read_bytes() == content


@pytest.mark.parametrize(
    "words",
    [
        "check adapter.py --budgt 5 --json r.json --junit=r.xml --html r.html",
        "check adapter.py --json r.json --junit r.xml --html r.html --budget",
        "chek adapter.py --json r.json --junit r.xml --html r.html",
        "--seed 1 check adapter.py --json r.json --junit r.xml --html r.html",
        "check adapter.py --json missing/r.json --junit r.xml --html r.html",
        "draws c.csv --problem p.json --json r.json --junit helper.py --html r.html",
        "exercise runawya --grade sol.py --json r.json --junit r.xml --html r.html",
        "exercise --grade sol.py --json r.json",
        "exercise runaway --json r.json",
        "exercise --html r.html",
        "exercise runaway --grade sol.py --solution --json r.json",
        "exercise runaway --grade absent.py --json r.json",
        "exercise digits --grade sol.py --json r.json",
        "prove adapter.py --json r.json",
        "check --json r.json",
        "draws --json r.json",
        "trajectory --problem absent.json --position 0 --momentum 0 --json r.json",
        "trajectory --problem p.json --json r.json",
        f"trajectory {POINT} --digits many --json r.json",
    ],
)
def test_a_mistake_leaves_no_earlier_report_standing(earlier, words):
    assert run(words).exit_code == 2
    for name in {"r.json", "r.xml", "r.html"} & set(words.replace("=", " ").split()):
        text = Path(name).read_text("utf-8")
        assert "An earlier run." not in text
        assert "error" in text


def test_a_trajectory_replaces_an_empty_file_and_its_own_result(earlier):
    Path("t.json").touch()
    for digits in (5, 6):
        assert run(f"trajectory {POINT} --digits {digits} --json t.json").exit_code == 0
        assert json.loads(Path("t.json").read_text())["digits"] == digits


def test_a_signal_at_the_very_start_waits_until_the_earlier_reports_are_gone(earlier, monkeypatch):
    monkeypatch.setattr(_output, "holds_report", lambda _: signal.raise_signal(signal.SIGTERM))
    assert run("draws c.csv --problem p.json --json r.json").exit_code == 2
    assert json.loads(Path("r.json").read_text())["error"]["cause"] == "interrupted"


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (f"trajectory {POINT}", "accept probability"),
        ("check hmc_conformance.catalogue:Plain --only progress --budget 100", "progress"),
        ("draws absent.csv --problem p.json", "error: absent.csv"),
    ],
    ids=["trajectory", "check", "error"],
)
@pytest.mark.parametrize(("path", "mode"), [("/dev/stdout", "w"), ("/dev/stderr", "a")])
def test_a_report_to_a_redirected_stream_loses_nothing(earlier, words, text, path, mode):
    program = Path(sysconfig.get_path("scripts"), "hmc-conformance")
    with open("log", mode) as log:
        print("before", file=log, flush=True)
        subprocess.run([program, *words.split(), "--json", path], stdout=log, stderr=log)
    before, brace, rest = Path("log").read_text("utf-8").partition("{")
    report, end = json.JSONDecoder().raw_decode(brace + rest)
    assert before.startswith("before\n")
    assert report["format_version"] == 1
    assert text in rest[end:]

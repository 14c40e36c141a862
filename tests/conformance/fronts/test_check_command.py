"""`hmc-conformance check`, as installed."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from xml.etree import ElementTree

import pytest

from hmc_conformance.commands import _progress

QUICK = ("--budget", "2000")
EARLIER = '{"format_version": 1, "verdict": "conforms"}'
BROWSER_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1100,1400"
)


def figures(report):
    return {key: value for key, value in report.items() if not key.endswith("seconds")}


def test_a_fault_is_red_with_any_number_of_jobs_and_its_rerun_line_works(project):
    result, report = project.check(
        "my_hmc.py", *QUICK, "--junit", "r.xml", PYTHONIOENCODING="ascii"
    )
    assert (result.returncode, result.stderr) == (1, "")
    assert result.stdout.startswith(f"{report['verdict']}: ")
    assert "\x1b" not in result.stdout
    cases = ElementTree.fromstring(project.read("r.xml"))
    assert cases.find(".//testcase[@name='momentum']/failure") is not None
    assert figures(project.check("my_hmc.py", *QUICK, "--jobs", "2")[1]) == figures(report)

    (rerun,) = {line for line in result.stdout.splitlines() if "rerun:" in line}
    assert figures(project.check(*shlex.split(rerun)[3:])[1]) == figures(report)

    project.write("pyproject.toml", '[tool.hmc-conformance]\nknown-failures.momentum = "ticket"')
    result, report = project.check("my_hmc.py", *QUICK, "--only", "momentum")
    assert result.returncode == 0
    assert report["verdict"] != "conforms"
    assert "momentum is a known failure: ticket" in result.stdout


def test_a_noisy_sampler_conforms_and_leaves_nothing_running(project, ends):
    project.write(
        "noisy.py",
        "import os, subprocess, sys, threading, time, repaired\n"
        "assert sys.stdin.read() == '' and os.read(0, 1) == b'' and not sys.argv[1:]\n"
        "threading.Thread(target=time.sleep, args=[600]).start()\n"
        "open('pid', 'w').write(str(subprocess.Popen(['sleep', '600']).pid))\n"
        "def sample(*arguments):\n"
        "    print('chatter'), os.write(1, b'chatter'), os.write(2, b'chatter')\n"
        "    return repaired.sample(*arguments)\n",
    )
    command = project.start("hmc-conformance", "check", "noisy.py", *QUICK, "--json", "-")
    result = project.finish(command)
    assert (result.returncode, json.loads(result.stdout)["verdict"]) == (0, "conforms")
    assert "chatter" not in result.stdout + result.stderr
    assert ends(int(project.read("pid")))


def test_a_terminal_gets_a_progress_bar_and_a_reader_that_leaves_changes_no_verdict(project):
    ours, theirs = os.openpty()
    words = ("check", "repaired.py", "--budget", "600")
    command = project.start("hmc-conformance", *words, stderr=theirs, TERM="xterm")
    os.close(theirs)
    command.stdout.close()  # as `| head` does
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as screen:
        while chunk := screen.read(4096):
            shown += chunk
    assert command.wait() == 0
    assert b"/600" in shown
    assert b"Error" not in shown


def test_a_problem_file_is_used_kept_in_the_rerun_line_and_never_overwritten(project):
    target = {"name": "gaussian", "mean": [0], "covariance": [[1]]}
    problem = json.dumps({"target": target, "step_size": 0.9, "num_steps": 2, "mass": [[4]]})
    project.write("my problem.json", problem)
    words = ("my_hmc.py", "--problem", "my problem.json", "--fail-fast", "--false-alarm", "1e-3")
    result, report = project.check(*words)
    assert (result.returncode, report["settings"]["false_alarm"]) == (1, 1e-3)
    assert report["transitions"] < 1000
    assert "rerun: hmc-conformance check my_hmc.py --problem 'my problem.json'" in result.stdout
    assert project.check(*words, "--html", "my problem.json")[0].returncode == 2
    assert project.read("my problem.json") == problem


def test_an_unexpected_pass_fails_the_run(project):
    result, report = project.check(
        "repaired.py", *QUICK, "--only", "momentum", "--known-failure", "momentum=a = b"
    )
    assert (result.returncode, report["known_failures"]) == (1, {"momentum": "a = b"})
    assert "passed unexpectedly" in result.stdout


@pytest.mark.parametrize(
    ("body", "cause", "has_traceback"),
    [
        ("raise ValueError('no luck')", "ValueError: no luck", True),
        ("sys.exit(0)", "SystemExit", True),
        ("os._exit(0)", "exit code 0", False),
        ("ctypes.string_at(0)", "signal 11", True),
        ("open('calls', 'a').write('x'), time.sleep(600)", "timed out", True),
        ("return None", "None", False),
        ("return start", "shape", False),
    ],
)
def test_a_sampler_that_misbehaves_is_an_error(project, body, cause, has_traceback):
    header = "import ctypes, os, sys, time\ndef sample(problem, start, num_draws, rng):\n"
    project.write("bad.py", f"{header}    {body}\n")
    result, report = project.check("bad.py", "--timeout", "2" if "sleep" in body else "60")
    error = report["error"]
    assert (result.returncode, report["verdict"]) == (2, "error")
    assert cause in error["cause"]
    assert error["problem"]
    assert ('bad.py", line 3' in (error["detail"] or "")) == has_traceback
    assert "hmc_conformance" not in (error["detail"] or "")
    if "sleep" in body:
        assert project.read("calls") == "x"


def test_loading_is_under_the_timeout(project):
    project.write("slow.py", "while True: pass")
    result, report = project.check("slow.py", "--timeout", "0.3")
    assert (result.returncode, report["error"]["problem"]) == (2, None)
    assert report["error"]["cause"].startswith("while loading")


def test_a_hung_client_is_reported_with_its_stderr(project, ends):
    client = "sh -c 'echo $$ > pid; echo stuck here >&2; exec sleep 600'"
    result, report = project.check("--exec", client, "--timeout", "1")
    assert result.returncode == 2
    assert "stuck here" in report["error"]["detail"]
    assert ends(int(project.read("pid")))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_ends_the_workers_and_a_proved_fault_still_decides(project, ends, number):
    project.write(
        "stalls.py",
        "import os, time, my_hmc\n"
        "made = 0\n"
        "def close(): os.mkdir('closed')\n"
        "def sample(problem, start, num_draws, rng):\n"
        "    global made\n"
        "    made += num_draws\n"
        f"    if made > {0 if number == signal.SIGKILL else 1000}:\n"
        "        open('pid', 'w').write(str(os.getpid())), os.mkdir('stalled'), time.sleep(600)\n"
        "    return my_hmc.sample(problem, start, num_draws, rng)\n",
    )
    project.write("report.json", EARLIER)
    words = ("check", "stalls.py", "--json", "report.json")
    command = project.start("hmc-conformance", *words, TMPDIR=str(project.folder))
    while not (project.folder / "stalled").exists():
        assert command.poll() is None
        time.sleep(0.02)
    command.send_signal(number)
    result = project.finish(command)
    assert ends(int(project.read("pid")))
    report = json.loads(project.read("report.json"))
    assert report["verdict"] != "conforms"
    assert not list(project.folder.glob("hmc-conformance-*"))
    if number != signal.SIGKILL:
        assert (result.returncode, result.stderr) == (1, "")
        assert (project.folder / "closed").exists()
        assert "interrupted" in report["error"]["cause"].lower()


@pytest.mark.parametrize("words", ["draws chain.csv", "trajectory --position 0 --momentum 0"])
def test_sigterm_to_any_command_leaves_a_report_of_that(project, words):
    project.write("r.json", EARLIER)
    os.mkfifo(project.folder / "p.json")
    words = [*words.split(), "--problem", "p.json", "--json", "r.json"]
    command = project.start("hmc-conformance", *words)
    with open(project.folder / "p.json", "w"):  # returns once the command is reading it
        command.terminate()
        result = project.finish(command)
    assert (result.returncode, result.stderr) == (2, "error: interrupted\n")
    assert "interrupted" in project.read("r.json")


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("--help", 0),
        ("problem", 0),
        ("explain momentum", 0),
        ("check my_hmc.py --budget 600 --fail-fast --json -", 1),
    ],
)
def test_a_closed_pipe_changes_no_exit_code(project, words, code):
    command = project.start("hmc-conformance", *words.split())
    command.stdout.close()
    result = project.finish(command)
    assert result.returncode == code
    assert not re.search("Traceback|Broken", result.stderr)


def test_a_log_gets_a_line_now_and_then(monkeypatch, capsys):
    monkeypatch.setattr(_progress, "LINE_SECONDS", 0.01)
    shown = ""
    with _progress.progress() as note:
        note(1200, 5000)
        while "transitions" not in shown:
            time.sleep(0.01)
            shown += capsys.readouterr().err
    assert re.fullmatch(r"checking: \d+ s, 1,200 of 5,000 transitions", shown.splitlines()[-1])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("missing.py", "missing.py is not a file"),
        ("", "give one sampler"),
        ("loud.py --budget many", "budget"),
        ("loud.py --known-failure momentun=typo", "momentun"),
        ("loud.py --html missing/report.html", "cannot write missing/report.html"),
        ("loud.py --html loud.py", "overwrite an input"),
        ("loud.py --junit ./report.json", "two reports"),
    ],
)
def test_bad_input_is_one_line_before_the_sampler_is_loaded(project, words, cause):
    project.write("loud.py", "open('loaded', 'w')")
    result, report = project.check(*words.split())
    assert (result.returncode, result.stdout, report["verdict"]) == (2, "", "error")
    (line,) = result.stderr.splitlines()
    assert cause in line
    assert not (project.folder / "loaded").exists()


def test_help_and_the_pytest_plugin_import_nothing_heavy():
    code = "import sys, hmc_conformance.cli, hmc_conformance.pytest_plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "sympy", "pydantic", "rich"} & set(loaded)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("sampler", ["my_hmc.py", "repaired.py"])
def test_the_page_in_a_browser_is_red_only_for_a_fault(project, sampler):
    image = pytest.importorskip("PIL.Image")
    shutil.copy(project.folder / sampler, project.folder / "<script>.py")
    project.check("<script>.py", *QUICK, "--html", "report.html")
    flags = [*BROWSER_FLAGS.split(), *["--no-sandbox"] * (os.geteuid() == 0)]
    flags += ["--user-data-dir=profile", "--screenshot=page.png", "--dump-dom"]
    address = (project.folder / "report.html").as_uri()
    page = subprocess.run(
        ["chromium", *flags, address], cwd=project.folder, capture_output=True, timeout=120
    ).stdout.decode()
    assert page.count("<svg") == page.count("<figure") >= 4
    assert "&lt;script&gt;.py" in page
    assert not any(part in page for part in ("<script", "src=", 'href="http'))
    assert ('<li class="fail"><a href="#momentum"' in page) == (sampler == "my_hmc.py")
    assert "Statement" in page.partition('<section id="momentum"')[2].partition("</section>")[0]
    with image.open(project.folder / "page.png") as screenshot:
        colours = {colour for _, colour in screenshot.convert("RGB").getcolors(2**24)}
    assert ((0xC4, 0x22, 0x1A) in colours) == (sampler == "my_hmc.py")

"""Run the suite on real libraries, and write conformance/docs/survey.md.

    python tools/survey.py                      every run
    python tools/survey.py mici blackjax:ghmc   rerun these, and keep the other rows

Libraries are installed into environments outside the checkout, which later runs reuse. CmdStan is
a program: install it first, and set CMDSTAN to its folder. CUQIpy cannot share an environment with
the suite, so it gets its own even under --here, and needs python3.13 on the PATH.
"""

import argparse
import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
import time
import tomllib
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jinja2 import StrictUndefined, Template
from survey_runs import ADAPTED, CONFIRMATIONS, ENVIRONMENTS, EXACT, LIBRARIES, OTHER, RUNS, SERVED

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "tools" / "survey_results.json"
NUTS_RESULTS = ROOT / "tools" / "survey_nuts.json"
PAGE = ROOT / "conformance" / "docs" / "survey.md"


def environment(name: str, home: Path) -> Path:
    """The environment's Python. It is made again only if what it should hold has changed."""
    folder, project = home / name, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    python, stamp = folder / "bin" / "python", folder / "survey-recipe.json"
    recipe = json.dumps([str(ROOT), sys.version, ENVIRONMENTS[name], project])
    if not stamp.exists() or stamp.read_text() != recipe:
        print(f"making the environment {folder}", flush=True)
        base = SERVED.get(name, sys.executable)
        if not shutil.which(base) or subprocess.run([base, "-m", "venv", folder]).returncode:
            sys.exit(f"could not make the environment {name} with {base}")
        for arguments in ENVIRONMENTS[name]:
            pip = [python, "-m", "pip", "install", "--quiet", *arguments.split()]
            if subprocess.run(pip, cwd=ROOT).returncode:
                sys.exit(f"could not install {arguments}")
        stamp.write_text(recipe)
    return python


def suite(python: Path, *words: str) -> tuple[dict[str, Any], float]:
    """The command's report, and its wall time."""
    program = python.with_name("hmc-conformance")
    variables = dict(os.environ)
    if "--exec" in words:  # The suite is then this Python's, and `python` is the library's.
        program = Path(sys.executable).with_name("hmc-conformance")
        variables["PATH"] = os.pathsep.join([str(python.parent), *os.get_exec_path()])
    with TemporaryDirectory() as folder:
        file, started = Path(folder, "report.json"), time.perf_counter()
        command = [program, *words, "--json", file]
        subprocess.run(command, cwd=ROOT, env=variables, stdout=subprocess.DEVNULL)
        return json.loads(file.read_bytes()), time.perf_counter() - started


def survey(name: str, python: Path) -> dict[str, Any]:
    words = ["check", *RUNS[name].words]
    report, seconds = suite(python, *words)
    failed = [check for check in report["checks"] if check["status"] == "fail"]
    script = CONFIRMATIONS.get(name)
    return {
        "sampler": RUNS[name].title,
        "claim": report["settings"]["claim"],
        "versions": report["versions"],
        "verdict": report["verdict"],
        "summary": report["summary"],
        "failed": {check["obligation"]: check["summary"] for check in failed},
        "causes": {cause["id"]: cause["text"] for cause in report["causes"]},
        "transitions": report["transitions"],
        "found_in": suite(python, *words, "--fail-fast")[0]["transitions"] if failed else None,
        "seconds": round(seconds),
        "command": shlex.join(["hmc-conformance", *words]),
        "confirmation": confirm(script, python) if script else None,
        "date": date.today().isoformat(),
        "machine": f"{platform.system()} {platform.machine()} with {os.cpu_count()} cores",
    }


def confirm(name: str, python: Path) -> dict[str, Any]:
    """A script's docstring names the fault, and it exits 0 if it sees it."""
    script = f"tools/survey_confirm/{name}.py"
    result = subprocess.run([python, script], cwd=ROOT, capture_output=True, text=True)
    if result.returncode:
        print(result.stdout, result.stderr[-2000:], file=sys.stderr)
    return {
        "script": script,
        "fault": (ROOT / script).read_text().split('"""')[1],
        "output": result.stdout.strip(),
        "confirmed": result.returncode == 0,
    }


def settled(row: dict[str, Any]) -> bool:
    """Whether the suite and the script agree. A fault that the suite misses is not settled."""
    confirmed = bool(row["confirmation"] and row["confirmation"]["confirmed"])
    return row["verdict"] in (("invalid", "differs") if confirmed else ("conforms",))


def page(results: dict[str, dict[str, Any]]) -> str:
    source = Path(__file__).with_name("survey_page.md.jinja").read_text()
    template = Template(source, undefined=StrictUndefined, trim_blocks=True)
    rows = [results[name] | {"section": RUNS[name].section} for name in RUNS if name in results]
    missing = [name for name in RUNS if name not in results]
    nuts = json.loads(NUTS_RESULTS.read_bytes())
    versions = {name: version for row in rows for name, version in row["versions"].items()}
    for name in ("hmc-conformance", "numpy", "python"):
        del versions[name]
    return template.render(
        rows=rows, versions=versions, sections=[EXACT, ADAPTED, OTHER], missing=missing, nuts=nuts
    )


def main() -> int:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="LIBRARY[:VARIANT]", help=", ".join(LIBRARIES))
    parser.add_argument("--environments", type=Path, default=cache / "hmc-conformance" / "survey")
    parser.add_argument("--here", action="store_true", help="use the libraries of this Python")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in RUNS | LIBRARIES]:
        parser.error(f"{unknown[0]} is not a library or a run in tools/survey_runs.py")
    asked = {*options.names} or {*LIBRARIES}
    names = [name for name in RUNS if asked & {name, name.partition(":")[0]}]
    if any(name.startswith("cmdstan:") for name in names) and not os.environ.get("CMDSTAN"):
        parser.error("set CMDSTAN to CmdStan's folder, or name the other libraries")

    results, unsettled = json.loads(RESULTS.read_bytes()) if RESULTS.exists() else {}, 0
    for name in names:
        python = Path(sys.executable)
        if not options.here or RUNS[name].environment in SERVED:
            python = environment(RUNS[name].environment, options.environments.resolve())
        if name.startswith("cmdstan:"):  # so that the first compile is not timed
            suite(python, "check", "cmdstan", "--budget", "100")
        row = survey(name, python)
        unsettled += not settled(row)
        note = "" if settled(row) else f"  UNSETTLED: {row['summary']}"
        print(f"{name}: {row['verdict']}, {row['seconds']} s{note}", flush=True)
        if row["verdict"] != "error":  # else the last result stands
            results[name] = row
            RESULTS.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n")
            PAGE.write_text(page(results))
    return 1 if unsettled else 0


if __name__ == "__main__":
    sys.exit(main())

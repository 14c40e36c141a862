"""Run the suite on real libraries, and write conformance/docs/survey.md.

    python tools/survey.py               every library
    python tools/survey.py mici pyhmc    rerun these, and keep the other rows

Libraries are installed into environments outside the checkout, which later runs reuse. CmdStan is
a program: install it first, and set CMDSTAN to its folder.
"""

import argparse
import json
import os
import platform
import shlex
import subprocess
import sys
import time
import tomllib
import venv
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from jinja2 import StrictUndefined, Template

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "tools" / "survey_results.json"
PAGE = ROOT / "conformance" / "docs" / "survey.md"

# Each environment is a list of `pip install` commands. PyTorch is pinned so that a CPU build in
# PIP_FIND_LINKS or PIP_EXTRA_INDEX_URL is not passed over for a newer CUDA one.
ENVIRONMENTS = {
    "main": [
        "-e .[blackjax,cmdstan,mici,numpyro,pymc,pyro] torch==2.13.0"
        " littlemcmc inference-tools torchebm"
    ],
    # The stable TFP does not import beside a current JAX, and the nightly would overwrite it.
    "tfp": ["-e . jax tfp-nightly"],
    # pyhmc declares neither what builds it nor what it imports.
    "pyhmc": ["-e . cython setuptools wheel statsmodels", "--no-build-isolation pyhmc"],
}


class Library(NamedTuple):
    title: str
    adapter: str
    runs: tuple[str, ...] = ("hmc", "nuts")  # a claim, and perhaps a dtype
    environment: str = "main"
    confirmations: tuple[tuple[str, str], ...] = ()  # a run, and the script that shows its fault


def example(name: str) -> str:
    return f"conformance/examples/libraries/{name}_adapter.py"


BOTH_DTYPES = ("hmc", "nuts", "hmc float32", "nuts float32")
LIBRARIES = {
    "blackjax": Library("BlackJAX", "blackjax", BOTH_DTYPES),
    "numpyro": Library("NumPyro", "numpyro", BOTH_DTYPES),
    "pymc": Library("PyMC", "pymc"),
    "mici": Library("mici", "mici"),
    "pyro": Library("Pyro", "pyro"),
    "cmdstan": Library("CmdStan", "cmdstan", confirmations=(("hmc", "cmdstan_reject"),)),
    "tfp": Library("TFP on JAX", example("tfp"), environment="tfp"),
    "littlemcmc": Library(
        "littlemcmc", example("littlemcmc"), confirmations=(("nuts", "littlemcmc_nuts"),)
    ),
    "inference-tools": Library(
        "inference-tools",
        example("inference_tools"),
        ("hmc",),
        confirmations=(("hmc", "inference_tools_retries"),),
    ),
    "pyhmc": Library("pyhmc", example("pyhmc"), ("hmc",), "pyhmc", (("hmc", "pyhmc_half_kicks"),)),
    "torchebm": Library(
        "torchebm", example("torchebm"), ("hmc",), confirmations=(("hmc", "torchebm_nan"),)
    ),
}


def environment(name: str, home: Path) -> Path:
    """The environment's Python. It is made again only if what it should hold has changed."""
    folder, project = home / name, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    python, stamp = folder / "bin" / "python", folder / "survey-recipe.json"
    recipe = json.dumps([str(ROOT), sys.version, ENVIRONMENTS[name], project])
    if not stamp.exists() or stamp.read_text() != recipe:
        print(f"making the environment {folder}", flush=True)
        venv.create(folder, with_pip=True)
        for arguments in ENVIRONMENTS[name]:
            pip = [python, "-m", "pip", "install", "--quiet", *arguments.split()]
            if subprocess.run(pip, cwd=ROOT).returncode:
                sys.exit(f"could not install {arguments}")
        stamp.write_text(recipe)
    return python


def suite(python: Path, *words: str) -> tuple[dict[str, Any], float]:
    """The command's report, and its wall time."""
    with TemporaryDirectory() as folder:
        file, started = Path(folder, "report.json"), time.perf_counter()
        command = [python.with_name("hmc-conformance"), *words, "--json", file]
        subprocess.run(command, cwd=ROOT, stdout=subprocess.DEVNULL)
        return json.loads(file.read_bytes()), time.perf_counter() - started


def survey(library: Library, run: str, python: Path) -> dict[str, Any]:
    claim, _, dtype = run.partition(" ")
    words = ["check", library.adapter, "--claim", claim, *(["--dtype", dtype] if dtype else [])]
    report, seconds = suite(python, *words)
    failed = [check for check in report["checks"] if check["status"] == "fail"]
    script = dict(library.confirmations).get(run)
    return {
        "sampler": f"{library.title}, {run.replace('hmc', 'static').replace('nuts', 'NUTS')}",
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


def page(results: dict[str, list[dict[str, Any]]]) -> str:
    source = Path(__file__).with_name("survey_page.md.jinja").read_text()
    template = Template(source, undefined=StrictUndefined, trim_blocks=True)
    return template.render(rows=[row for name in LIBRARIES for row in results.get(name, [])])


def main() -> int:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("libraries", nargs="*", metavar="LIBRARY", help=", ".join(LIBRARIES))
    parser.add_argument("--environments", type=Path, default=cache / "hmc-conformance" / "survey")
    parser.add_argument("--here", action="store_true", help="use the libraries of this Python")
    options = parser.parse_args()
    names = options.libraries or list(LIBRARIES)
    if unknown := [name for name in names if name not in LIBRARIES]:
        parser.error(f"{unknown[0]} is not one of {', '.join(LIBRARIES)}")
    if "cmdstan" in names and not os.environ.get("CMDSTAN"):
        parser.error("set CMDSTAN to CmdStan's folder, or name the other libraries")

    results, unsettled = json.loads(RESULTS.read_bytes()) if RESULTS.exists() else {}, 0
    for name in names:
        library, python = LIBRARIES[name], Path(sys.executable)
        if not options.here:
            python = environment(library.environment, options.environments.resolve())
        if name == "cmdstan":  # so that the first compile is not timed
            load = "from hmc_conformance.adapters import cmdstan; cmdstan.adapter_for(None, None)"
            subprocess.run([python, "-c", load])
        rows = []
        for run in library.runs:
            rows.append(row := survey(library, run, python))
            unsettled += not settled(row)
            note = "" if settled(row) else f"  UNSETTLED: {row['summary']}"
            print(f"{row['sampler']}: {row['verdict']}, {row['seconds']} s{note}", flush=True)
        if all(row["verdict"] != "error" for row in rows):  # else the last results stand
            results[name] = rows
            RESULTS.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n")
            PAGE.write_text(page(results))
    return 1 if unsettled else 0


if __name__ == "__main__":
    sys.exit(main())

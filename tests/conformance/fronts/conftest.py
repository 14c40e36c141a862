import json
import os
import re
import subprocess
import sysconfig
import time
from pathlib import Path

import psutil
import pytest

MANUAL = Path(__file__).parents[3] / "conformance/docs/tutorial-library.md"


class Project:
    """A user's folder outside the checkout, with the files that the manual tells them to write."""

    def __init__(self, folder):
        self.folder = folder
        blocks = re.findall(r"```python\n# (\S+\.py)\n(.*?)```", MANUAL.read_text("utf-8"), re.S)
        for name, source in blocks:
            self.write(name, source)
        faulty = self.read("my_hmc.py")
        self.write("repaired.py", faulty.replace("(inverse_mass)", "(problem.mass)"))

    def write(self, name, text):
        (self.folder / name).write_text(text, "utf-8")

    def read(self, name):
        return (self.folder / name).read_text("utf-8")

    def start(self, program, *words, stderr=subprocess.PIPE, **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        return subprocess.Popen(
            [Path(sysconfig.get_path("scripts"), program), *words],
            cwd=self.folder,
            env=inherited | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )

    def finish(self, process):
        stdout, stderr = process.communicate("for nobody\n", timeout=300)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def check(self, *words, **variables):
        """The finished command, and its JSON report."""
        words = ("check", "--json", "report.json", *words)
        result = self.finish(self.start("hmc-conformance", *words, **variables))
        return result, json.loads(self.read("report.json"))

    def pytest(self, *words):
        return self.finish(self.start("pytest", "-rA", "--basetemp", "temporary", *words))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def ends():
    """Whether the process with this ID is dead, or soon will be."""

    def wait(pid):
        for _ in range(500):
            try:
                if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                    return True
            except psutil.NoSuchProcess:
                return True
            time.sleep(0.02)
        return False

    return wait

"""`--adapted` from the command, from pyproject.toml, from pytest and through the protocol."""

import shlex
import sys
from pathlib import Path

SERVE = Path(__file__).parents[3] / "conformance/examples/clients/serve.py"
BOTH = """
from hmc_conformance.catalogue import Plain, {driver}

adapted = {{"mass": "diagonal", "claim": "hmc", "budget": 2700}}
sample, sample_adapted = Plain().sample, {driver}().sample_adapted
"""


def test_a_failure_ends_in_a_command_that_repeats_it_and_the_page_plots_the_step(project):
    project.write("both.py", BOTH.format(driver="StepResetToDefault"))
    result, report = project.check("both.py", "--adapted", "--html", "page.html", "--jobs", "2")
    assert (result.returncode, report["settings"]["mass"]) == (1, "diagonal")
    assert "What warm-up reached" in result.stdout
    assert "The step size through warm-up" in project.read("page.html")
    (rerun,) = [check["rerun"] for check in report["checks"] if check["status"] == "fail"]
    assert "--adapted" in rerun
    _, again = project.check(*shlex.split(rerun)[2:])
    assert again["checks"] == report["checks"]


def test_pyproject_turns_it_on_for_pytest_and_a_flag_turns_it_off(project):
    project.write("both.py", BOTH.format(driver="RetunesEveryHundred"))
    project.write("pyproject.toml", "[tool.hmc-conformance]\nadapted = true\n")
    project.write(
        "test_both.py",
        "from hmc_conformance.testing import parametrize_with_checks\n"
        "@parametrize_with_checks('both.py')\ndef test_it(check): check()\n",
    )
    output = project.pytest("test_both.py").stdout
    assert "FAILED test_both.py::test_it[fixed-kernel]" in output
    assert "PASSED test_both.py::test_it[statistics]" in output
    _, report = project.check("both.py", "--no-adapted", "--budget", "600")
    assert (report["verdict"], report["settings"]["adapted"]) == ("conforms", False)


def test_a_client_that_has_no_sample_is_run_through_its_driver(project):
    project.write("driver.py", "from hmc_conformance.catalogue import WindowedHMC")
    client = shlex.join([sys.executable, str(SERVE), "driver.py:WindowedHMC"])
    _, report = project.check("--exec", client, "--budget", "1000")
    assert (report["verdict"], report["settings"]["adapted"]) == ("conforms", True)

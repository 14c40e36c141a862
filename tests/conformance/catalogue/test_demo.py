from click.testing import CliRunner

from hmc_conformance.cli import main
from hmc_conformance.commands import demo


def test_the_demo_tells_the_two_apart():
    result = CliRunner().invoke(main, ["demo"])
    assert result.exit_code == 0
    assert result.output.splitlines()[-1].split()[:2] == ["verdict", "conforms"]
    assert "FAIL momentum" in result.output


def test_the_demo_fails_if_it_cannot(monkeypatch):
    monkeypatch.setattr(demo, "SAMPLERS", {"Plain": "", "FusedKicks": ""})
    monkeypatch.setattr(demo, "BUDGET", 500)
    assert CliRunner().invoke(main, ["demo"]).exit_code == 1

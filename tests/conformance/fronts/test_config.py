import pytest

from hmc_conformance.config import read_options
from hmc_conformance.errors import InputError


def configure(folder, table):
    (folder / "pyproject.toml").write_text(f"[tool.hmc-conformance]\n{table}")


def test_an_option_replaces_its_key_in_the_nearest_file(tmp_path):
    configure(tmp_path, 'seed = 3\nbudget = 500\nfalse-alarm = 1e-3\nonly = "momentum"')
    (inner := tmp_path / "inner").mkdir()
    options = read_options(inner, seed="0", budget=None)
    assert (options.seed, options.budget, options.false_alarm) == (0, 500, 1e-3)
    assert options.only == ("momentum",)
    (inner / "pyproject.toml").write_text('[project]\nname = "another"')
    assert read_options(inner).budget is None


def test_a_run_does_not_stop_at_a_known_failure(tmp_path):
    configure(tmp_path, 'fail-fast = true\nknown-failures.momentum = "a reason"')
    assert not read_options(tmp_path).settings.fail_fast
    assert read_options(tmp_path, known_failures={}).settings.fail_fast


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("buget = 5", "buget"),
        ("seed = -1", "seed"),
        ("timeout = nan", "timeout"),
        ("jobs = 0", "jobs"),
        ('known-failures.momentun = "a reason"', "'momentun' is not one of"),
        ('known-failures.momentum = " "', "needs a reason"),
        ('known-failures = ["momentum"]', "known_failures"),
        ("seed = ", "line 2|end of document"),
    ],
)
def test_a_mistake_is_one_line_that_names_the_file(tmp_path, table, cause):
    configure(tmp_path, table)
    with pytest.raises(InputError, match=rf"^\S*pyproject.toml: .*({cause}).*$"):
        read_options(tmp_path)

"""A run's options: those given to a front, over `[tool.hmc-conformance]` in pyproject.toml."""

import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, Field

from hmc_conformance.errors import InputError
from hmc_conformance.settings import ObligationId, Settings
from hmc_spec.obligations import COMPARISONS

if TYPE_CHECKING:
    from hmc_conformance.report import Report


def _given(reason: str) -> str:
    if not reason.strip():
        raise ValueError("a known failure needs a reason")
    return reason.strip()


class Options(Settings):
    """The settings, and what a front needs beside them."""

    known_failures: dict[ObligationId, Annotated[str, AfterValidator(_given)]] = Field({})
    # The default is long, because a first call may have to compile C++.
    timeout: float = Field(300, gt=0)
    jobs: int = Field(1, ge=1, le=256)

    @property
    def settings(self) -> Settings:
        values = self.model_dump(include=set(Settings.model_fields))
        # A run that stopped at a known failure would pass without looking for new ones.
        return Settings.of(**values | {"fail_fast": self.fail_fast and not self.known_failures})

    @property
    def asked_timeout(self) -> float | None:
        """In the user's own process there is no default, since a debugger may stop the sampler."""
        return self.timeout if "timeout" in self.model_fields_set else None

    def applied_to(self, report: Report) -> Report:
        return report.model_copy(update={"known_failures": self.known_failures})


def project_file(folder: Path) -> Path | None:
    """The nearest pyproject.toml, so that one project never takes another's known failures."""
    candidates = (place / "pyproject.toml" for place in [folder, *folder.parents])
    return next((path for path in candidates if path.is_file()), None)


def read_options(folder: Path, comparing: bool = False, **given: Any) -> Options:
    """Each option that is not None replaces the key of the same name.

    Of the file's `only` and known failures, a check and a comparison each take their own.
    """
    path = project_file(folder)
    configured = _table(path) if path else {}
    filed = Options.of(**configured)
    configured["only"] = [name for name in filed.only if (name in COMPARISONS) == comparing]
    configured["known_failures"] = {
        name: reason
        for name, reason in filed.known_failures.items()
        if (name in COMPARISONS) == comparing
    }
    overrides = {name: value for name, value in given.items() if value is not None}
    return Options.of(**configured | overrides)


def _table(path: Path) -> dict[str, Any]:
    try:
        tools = tomllib.loads(path.read_text("utf-8-sig")).get("tool")
        table = tools.get("hmc-conformance", {}) if isinstance(tools, dict) else {}
        if not isinstance(table, dict):
            raise InputError("tool.hmc-conformance must be a table")
        values = {key.replace("-", "_"): value for key, value in table.items()}
        Options.of(**values)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {error}") from None
    return values

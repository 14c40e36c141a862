"""What a user can set for a run, from any front."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)

from hmc_conformance.errors import InputError
from hmc_spec.claims import CLAIMS, DEFAULT_CLAIM, Claim, ClaimName
from hmc_spec.obligations import COMPARISONS, STATEMENTS

MassKind = Literal["dense", "diagonal", "identity"]
Dtype = Literal["float32", "float64"]


def _known(obligation: str) -> str:
    if obligation not in STATEMENTS:
        raise ValueError(f"{obligation!r} is not one of {', '.join(STATEMENTS)}")
    return obligation


ObligationId = Annotated[str, AfterValidator(_known)]


def first_complaint(error: ValidationError) -> str:
    """One line: where the first mistake is, and what it is."""
    first = error.errors()[0]
    place = ".".join(part for part in first["loc"] if isinstance(part, str))
    complaint = first["msg"].removeprefix("Value error, ")
    if first["type"] == "literal_error":
        complaint += f", not {first['input']!r}"
    return f"{place}: {complaint}".removeprefix(": ")


class Settings(BaseModel):
    """None leaves the choice to the adapter, and then to the default."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    claim: ClaimName | None = None
    mass: MassKind | None = None
    dtype: Dtype | None = None
    seed: int = Field(0, ge=0)
    budget: int | None = Field(None, ge=1, le=10**10)
    false_alarm: float = Field(1e-6, gt=0, lt=1)
    only: tuple[ObligationId, ...] = ()
    fail_fast: bool = False
    trace: bool = True
    adapted: bool | None = None
    # These are passed by name to `sample_adapted`.
    driver_options: dict[str, JsonValue] = Field({})

    @model_validator(mode="after")
    def _claim_has_them(self) -> Self:
        for name in self.only:
            if not self.claim or name in (*self.claimed.obligations, *COMPARISONS):
                continue
            of_warm_up = name in self.claimed.after_warm_up().obligations
            if of_warm_up and self.adapted is False:
                raise ValueError(f"only: {name} is checked only under --adapted")
            if not of_warm_up:
                where = " under --adapted" if self.adapted else ""
                raise ValueError(f"only: the claim {self.claim} has no obligation {name}{where}")
        return self

    @property
    def claimed(self) -> Claim:
        claim = CLAIMS[self.claim or DEFAULT_CLAIM]
        return claim.after_warm_up() if self.adapted else claim

    @classmethod
    def of(cls, **values: Any) -> Self:
        if isinstance(values.get("only"), str):
            values["only"] = (values["only"],)
        if unknown := values.keys() - cls.model_fields.keys():
            raise InputError(f"{min(unknown)} is not one of {', '.join(cls.model_fields)}")
        try:
            return cls(**values)
        except ValidationError as error:
            raise InputError(first_complaint(error)) from None

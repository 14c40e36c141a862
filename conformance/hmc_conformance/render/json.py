"""The report as JSON, and the schema that it follows."""

import json
import math
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from hmc_conformance.schema import ReportData


def render(report: ReportData) -> str:
    # pydantic would warn of a list in place of a tuple, but JSON makes no difference.
    fields = report.model_dump(warnings=False)
    return json.dumps(_portable(fields), indent=2, allow_nan=False) + "\n"


def schema() -> dict[str, Any]:
    generated = ReportData.model_json_schema(mode="serialization", schema_generator=_Schema)
    return {"$schema": _Schema.schema_dialect, **generated}


def _portable(value: Any) -> Any:
    """Strict JSON has no infinity, no NaN and no lone surrogate, so those are spelled out."""
    if isinstance(value, dict):
        return {_portable(key): _portable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(item) for item in value]
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return _portable(value.tolist()) if hasattr(value, "tolist") else value


class _Schema(GenerateJsonSchema):
    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        return {"anyOf": [super().float_schema(schema), {"enum": ["Infinity", "-Infinity", "NaN"]}]}

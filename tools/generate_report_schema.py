"""Write the report's published JSON schema from its model. A test fails when the two differ."""

import json
from pathlib import Path

from hmc_conformance.render.json import schema

PATH = Path(__file__).parents[1] / "spec/hmc_spec/schemas/report.schema.json"

if __name__ == "__main__":
    PATH.write_text(json.dumps(schema(), indent=2) + "\n")

"""Compare the libraries' NUTS kernels with each other, for the table in the survey.

It uses the libraries of this Python, and needs CMDSTAN.
"""

import json
import sys
from pathlib import Path

from survey import NUTS_RESULTS, PAGE, RESULTS, page, suite

from hmc_conformance import Report
from hmc_conformance.render.kernel import FACTS

PAIRS = [
    *(("cmdstan", other) for other in ("pymc", "mici", "numpyro", "blackjax", "pyro")),
    ("numpyro", "blackjax"),
]
SHOWN = ("u_turn_rule", "selection", "max_tree_depth", "divergence_threshold")
OPTIONS = ("--claim", "nuts", "--budget", "8000")


def main() -> None:
    kernels = {}
    pairs = []
    for old, new in PAIRS:
        stored, _ = suite(Path(sys.executable), "compare", old, new, *OPTIONS)
        report = Report.model_validate(stored)
        print(old, new, report.verdict, report.summary, flush=True)
        for name, kernel in ((old, report.comparison.old_kernel), (new, report.kernel)):
            kernels.setdefault(name, [FACTS[fact].describe(kernel) for fact in SHOWN])
        differences = [FACTS[each.fact].title for each in report.comparison.differences]
        pairs.append({"old": old, "new": new, "verdict": report.verdict, "facts": differences})
    results = {"kernels": kernels, "pairs": pairs, "options": " ".join(OPTIONS)}
    NUTS_RESULTS.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n")
    PAGE.write_text(page(json.loads(RESULTS.read_bytes())))


if __name__ == "__main__":
    main()

"""The one report, which every front returns: the stored data, and the ways to show it."""

from hmc_conformance.schema import ReportData


class Report(ReportData, frozen=True):
    # The renderers are slow to import, and a worker process never needs them.

    def __str__(self) -> str:
        from hmc_conformance.render import terminal

        return terminal.render(self).rstrip()

    def _repr_html_(self) -> str:
        from hmc_conformance.render import html

        return html.table(self)

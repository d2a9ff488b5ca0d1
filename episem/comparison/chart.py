"""The leaderboard's intervals, drawn in characters on one scale from 0 to 100%."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from episem.comparison.results import RANKED_BY, Standing
from episem.core import terminal
from episem_auditor.metrics import METRICS
from episem_auditor.report import Estimate

_WIDEST_SCALE = 51
_NARROWEST_SCALE = 21


def interval_chart(standings: Sequence[Standing], width: int, *, ascii_only: bool) -> Table:
    headings = {name: f"{name} ({METRICS[name].better} is better)" for name in RANKED_BY}
    labels = [terminal.plain(standing.label) for standing in standings]
    widest = max(map(cell_len, [*headings.values(), *(label.plain for label in labels)]))
    room = max(_NARROWEST_SCALE, min(_WIDEST_SCALE, max(width - widest - 2, width // 2)))
    # An odd number of cells gives 50% a cell of its own.
    cells = room - 1 + room % 2
    chart = Table.grid(padding=(0, 2))
    chart.add_column(overflow="fold")
    chart.add_column(no_wrap=True, width=cells)
    for name, heading in headings.items():
        chart.add_row(Text(heading, "bold"), Text(_axis(cells), "dim"))
        for label, standing in zip(labels, standings, strict=True):
            chart.add_row(label, interval_line(standing.metrics[name], cells, ascii_only=ascii_only))
        chart.add_row()
    return chart


def interval_line(estimate: Estimate, cells: int, *, ascii_only: bool) -> Text:
    if estimate.value is None or estimate.low is None or estimate.high is None:
        return Text("withheld" if estimate.withheld else "not defined", "dim")
    track, span, dot = ".=O" if ascii_only else "·━●"
    low, value, high = (round(share * (cells - 1)) for share in (estimate.low, estimate.value, estimate.high))
    interval = span * (value - low) + dot + span * (high - value)
    return Text.assemble((track * low, "dim"), (interval, "cyan"), (track * (cells - 1 - high), "dim"))


def _axis(cells: int) -> str:
    return "0%".ljust(cells // 2 - 1) + "50%".ljust(cells // 2 - 2) + "100%"

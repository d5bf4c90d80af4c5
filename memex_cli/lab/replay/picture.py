"""Draw a comparison: cost, what is in view, and the context over the longest run."""

from pathlib import Path
from typing import TYPE_CHECKING, get_args

from memex_cli.config.settings import PolicyName
from memex_cli.lab import plots
from memex_cli.lab.replay.comparison import Comparison
from memex_cli.lab.replay.measuring import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = {name: f"C{number}" for number, name in enumerate(get_args(PolicyName))}


def draw(comparison: Comparison, path: Path) -> None:
    rows = comparison.rows()
    with plots.panels(path, 3) as (cost, in_view, context):
        _cost(cost, rows)
        _in_view(in_view, rows)
        _context(context, comparison)


def _cost(axes: "Axes", rows: list[Row]) -> None:
    names = [row.policy for row in rows]
    bars = axes.bar(
        names, [row.cost_with_rereads for row in rows], color=[_COLOURS[n] for n in names]
    )
    axes.bar_label(bars, fmt="%.2f")
    axes.set(title=f"Cost with re-reads, at {rows[0].budget:,} tokens", axisbelow=True)


def _in_view(axes: "Axes", rows: list[Row]) -> None:
    measures = [
        (f"edits (of {rows[0].edits:,})", [r.edits_in_view for r in rows]),
        ("earlier answers", [r.answers_in_view for r in rows]),
    ]
    for (label, shares), shift, grey in zip(measures, (-0.2, 0.2), ("0.3", "0.7"), strict=True):
        places = [n + shift for n in range(len(rows))]
        heights = [100 * (share or 0) for share in shares]
        bars = axes.bar(places, heights, 0.4, label=label, color=grey)
        axes.bar_label(bars, ["" if s is None else f"{100 * s:.3g}" for s in shares], fontsize=8)
    axes.set_xticks(range(len(rows)), [row.policy for row in rows])
    axes.set(title="In view, %", ylim=(0, 122), yticks=range(0, 101, 20), axisbelow=True)
    axes.legend(loc="upper center", ncols=2, frameon=False, fontsize=9)


def _context(axes: "Axes", comparison: Comparison) -> None:
    steps = [len(run.sizes) for run in comparison.measured["full"]]
    for name in reversed(comparison.policies):
        sizes = comparison.measured[name][steps.index(max(steps))].sizes
        axes.plot(range(1, len(sizes) + 1), sizes, color=_COLOURS[name], linewidth=1, label=name)
    axes.axhline(comparison.budget, color="black", linestyle=":", linewidth=1, label="budget")
    axes.set(title="Tokens in each request of the longest run", xlabel="step", yscale="log")
    # The usual labels of a logarithmic axis are mathematics, which is turned off.
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_minor_formatter(_minor)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, reverse=True)


def _minor(value: float, position: float) -> str:
    label = f"{value:,.0f}"
    return label if label[0] in "25" else ""

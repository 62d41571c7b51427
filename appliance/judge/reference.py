"""Runs against the rates that milabench has published for a card."""

from collections.abc import Sequence

from appliance.judge.comparison import Comparison, RowComparison, mean_of
from appliance.judge.evidence import stated_nodes
from appliance.judge.faults import faults
from appliance.judge.published import published_cards, published_rows
from appliance.judge.selection import refuse_unmatched, selected, tags_of
from appliance.results.model import Result


def compare_to_published(
    key: str, results: Sequence[Result], margin_pct: float, select: Sequence[str]
) -> list[Comparison]:
    """Each run against a card of `published.yaml`. No row gets a verdict, and all count equally."""
    refuse_unmatched(select, [tags_of(*results)])
    return [_compare(key, run, margin_pct, select) for run in results]


def _compare(key: str, run: Result, margin_pct: float, select: Sequence[str]) -> Comparison:
    chosen = selected(select, tags_of(run))
    rows = [
        RowComparison(
            name=one.row.name,
            ratio=one.perf / one.rates[key],
            relation="tuned",
            indicative=True,
            base_perf=one.rates[key],
            other_perf=one.perf,
            unit=one.row.unit,
            weight=0,
        )
        for one in published_rows(stated_nodes(run)[0])
        if key in one.rates and one.row.name in chosen
    ]
    return Comparison(
        base=f"the published {published_cards()[key].name}",
        run=run.name,
        same_machine=False,
        reference=key,
        margin_pct=margin_pct,
        comparable=0,
        overall=None,
        indicative=mean_of(rows),
        regressions=[],
        differences=[],
        notes=[],
        rows=rows,
        faults=faults(run),
    )

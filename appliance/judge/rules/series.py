"""Checks of the spec's limits on a row's series, such as the time to the first token."""

from collections.abc import Iterator

from appliance.hardware.model import Device
from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import amount
from appliance.judge.rules.limits import not_established, rate_rule
from appliance.judge.rules.registry import SPEC, Ruling
from appliance.judge.spec.model import Spec
from appliance.results.measures import SeriesSummary
from appliance.results.model import Row


@rate_rule("series", source=SPEC, limits_rate=False)
def series_limits(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """FAIL if a series of a row misses its limit in the spec."""
    rows = node.rows.values()
    spec.check_units({(row.name,): row.unit for row in rows})
    spec.check_units({(row.name, name): series.unit for row in rows for name, series in row.series.items()})
    for row_name, limited in spec.series.items():
        if gap := not_established(node, row_name, spec):
            yield gap
            continue
        for name, limits in limited.items():
            for statistic, limit in limits.items():
                yield _held_to(node, node.rows[row_name], name, statistic, limit)


def _held_to(node: NodeEvidence, row: Row, name: str, statistic: str, limit: float) -> Ruling:
    """The worst worker under the plan `each`, and otherwise the whole job."""
    each: list[tuple[SeriesSummary | None, Device | None]] = [(row.series.get(name), None)]
    if row.plan == "each":
        each = [(worker.series.get(name), node.device(worker.device)) for worker in row.devices]
    known = [(value, gpu) for series, gpu in each if (value := getattr(series, statistic, None)) is not None]
    what = f"{name} {statistic} of {row.name}"
    if name not in row.series:
        message = f"{row.name} has no series {name}; it has {', '.join(row.series) or 'none'}"
        return Ruling("INCONCLUSIVE", message, "Check the name in the spec.", row=row.name)
    higher, unit = row.series[name].higher_is_better, row.series[name].unit
    missed = [one for one in known if (one[0] < limit if higher else one[0] > limit)]
    if not missed and len(known) < len(each):
        next_step = "Run it with a longer --duration."
        return Ruling("INCONCLUSIVE", f"{what} rests on too few observations", next_step, row=row.name)
    worst, gpu = (min if higher else max)(known, key=lambda one: one[0])
    message = (
        f"{what} is {amount(worst)} {unit}, where the {'minimum' if higher else 'maximum'} is {amount(limit)}"
    )
    return Ruling("FAIL" if missed else "PASS", message, on=gpu, row=row.name, measured=worst, limit=limit)

"""Holds each rate to what its kind of card, or of link, is known to reach."""

from collections.abc import Iterator, Sequence

from appliance.catalog.model import Size
from appliance.hardware.model import Device
from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.judge.kinds import BOARD_GPUS
from appliance.judge.model import amount
from appliance.judge.rules.card_floors import BURN_SHARE, Floor, gpu_floor
from appliance.judge.rules.limits import MeasuredRate, held_to, rate_rule, rates
from appliance.judge.rules.link_floors import collective_floor, host_copy_floor
from appliance.judge.rules.registry import Ruling
from appliance.judge.spec.impossible import WRONG_UNIT, refuse_impossible_minimums, refuse_wrong_unit
from appliance.judge.spec.model import Spec
from appliance.results.model import Row


def check_before_running(spec: Spec, gpus: Sequence[Device], size: Size) -> None:
    """Refuses a minimum that no machine could meet, or one in the wrong unit, which would pass any."""
    refuse_impossible_minimums(spec, gpus)
    for name in spec.minimum if size == "full" and not spec.accept_trial else ():
        floors = [gpu_floor(gpu, name) for gpu in gpus]
        floor = min(filter(None, floors), key=lambda one: one.known, default=None)
        # A job's figure is known only for a whole board.
        if floor and (name != "all-reduce" or len(gpus) == BOARD_GPUS):
            _refuse_far_below(spec, name, floor)


def _refuse_far_below(spec: Spec, name: str, floor: Floor) -> None:
    if floor.fail > WRONG_UNIT * floor.known:  # else a healthy rate may itself be that low
        refuse_wrong_unit(spec, name, floor.known, floor.what)


@rate_rule("known-rate", source="see [Floors](#floors)")
def known_rate(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """FAIL if a rate is below its [floor](#floors). A NOTE if the rate is just above the floor, or if the
    spec's `minimum` is below the floor.
    """
    refuse_impossible_minimums(spec, node.machine.gpus)
    built_in = list(floors_by_row(node, spec))
    found = {row.name: list(_held_to_floors(node, row, floors, spec)) for row, floors in built_in}
    yield from (one for checks in found.values() for one in checks)
    if not any(found.values()):
        yield Ruling("NOT_CHECKED", "no published rate applies to these devices and rows")
    elif lacking := [row.name for row, _ in built_in if not found[row.name] and not _uses_adapters(row)]:
        yield Ruling("NOT_CHECKED", f"no floor is known for {', '.join(lacking)}")


def floors_by_row(node: NodeEvidence, spec: Spec) -> Iterator[tuple[Row, dict[MeasuredRate, Floor]]]:
    """Each hardware row that ran as it is built in, with those of its rates that have a floor."""
    for row in node.rows.values():
        if standard.measures_hardware(row) and not standard.obstacle(node, row, accept_trial=False):
            yield row, {rate: floor for rate in rates(node, row) if (floor := _floor(node, row, rate, spec))}


def _held_to_floors(
    node: NodeEvidence, row: Row, floors: dict[MeasuredRate, Floor], spec: Spec
) -> Iterator[Ruling]:
    for floor in floors.values():
        _refuse_far_below(spec, row.name, floor)
    limits = [(rate, floor.fail, _basis(rate, floor)) for rate, floor in floors.items()]
    low = [[limit] for limit in limits if limit[0].perf < floors[limit[0]].note]  # each gets its own check
    by_device = {rate.gpu.index if rate.gpu else None: (rate, floor) for rate, floor in floors.items()}
    for one in (one for group in low or [limits] for one in held_to(node, row, group, asked=False)):
        rate, floor = by_device[one.on.index if one.on else None]
        if one.status in ("FAIL", "INCONCLUSIVE") and _is_waived(row, rate, floor, spec):
            next_step = "The spec's minimum is below the floor."
            yield one._replace(status="NOTE", next_step=next_step, action=None)
        elif one.status == "PASS" and rate.perf < floor.note:
            next_step = "Compare it with a known-good machine, by --baseline."
            yield one._replace(status="NOTE", next_step=next_step, action="rerun")
        else:
            yield one


def _is_waived(row: Row, rate: MeasuredRate, floor: Floor, spec: Spec) -> bool:
    """Whether the spec's minimum is below the floor. A row that borrows a floor borrows its minimum too."""
    if row.name in spec.minimum:
        return spec.minimum[row.name] < floor.fail
    borrowed = spec.minimum.get(floor.row or "")
    scale = BURN_SHARE if row.name == "burn" else 1
    return borrowed is not None and scale * borrowed <= rate.perf and scale * borrowed < floor.fail


def _basis(rate: MeasuredRate, floor: Floor) -> str:
    share, required = rate.perf / floor.known, floor.fail / floor.known
    basis = f"{share:.1%} of the {amount(floor.known)} {floor.what}"
    basis += f", where {required:.0%} is required" * (floor.fail != floor.known)
    return f"{basis}; this floor rests on {floor.basis}"


def _floor(node: NodeEvidence, row: Row, rate: MeasuredRate, spec: Spec) -> Floor | None:
    if rate.gpu is None:
        measures_links = row.plan == "all" and not row.of_links and standard.tagged(row.name, "communication")
        return collective_floor(node, row, spec) if measures_links else None
    if standard.is_host_copy(row):
        return host_copy_floor(node, rate.gpu)
    clocks = [seen.mean_clock_mhz for name, seen in node.windows(rate.gpu) if name == row.name]
    return gpu_floor(rate.gpu, row.name, clocks[-1] if clocks else None)


def _uses_adapters(row: Row) -> bool:
    """Such a row is held to its adapters' line rate, and not to the card."""
    return row.plan == "nodes" or row.of_links

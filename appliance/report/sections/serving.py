"""A run's serving rows: a table and a curve for each family."""

from collections.abc import Iterable

from appliance.judge.serving import (
    LatencyLimits,
    ServingCurve,
    ServingPoint,
    Tail,
    arrival_rate,
    curves,
    has_queue,
    limits_of,
    requests,
)
from appliance.report.document import Block, Charts, Notice, Prose, Section
from appliance.report.plot import Chart, Line, line_chart
from appliance.report.summary import ROW_TONES, star, warning_codes
from appliance.report.table import Cell, Table, TableLine, figure, toned
from appliance.report.text import NONE, joined, number
from appliance.results.model import Result, Row
from appliance.results.requests import param
from appliance.words import counted

CAVEAT = (
    "No request of a built-in row waits in a queue, so its ttft is only the least that a user would see. "
    "A tuned engine is faster, and these are not MLPerf results."
)
LEGEND = "ttft is the time to a request's first token, and tpot the time for each later one."
GOODPUT_LEGEND = (
    "goodput is the tokens/s of the requests within ttft {0.ttft_ms:g} ms and tpot {0.tpot_ms:g} ms."
)
BOUND_LEGEND = "<= marks the largest time, where there were too few for a p99."


def serving_section(result: Result) -> Section:
    found = curves(result)
    tails = [tail for one in found for point in one.points for tail in (point.ttft, point.tpot) if tail]
    legend = f"{LEGEND} {BOUND_LEGEND}" if any(tail.is_bound for tail in tails) else LEGEND
    rows = [point.row for one in found for point in one.points]
    remarks = [legend, *[CAVEAT] * (not all(row.on_endpoint for row in rows))]
    if any("goodput" in row.metrics for row in rows):
        remarks.append(GOODPUT_LEGEND.format(limits_of(result)[0]))
    blocks: list[Block] = [
        *(_family(one, limits_of(result)) for one in found),
        *(Prose(text, "dim") for text in remarks),
    ]
    return Section("Serving", blocks if found else [], "serving")


def _family(curve: ServingCurve, each_limits: Iterable[LatencyLimits]) -> Section:
    headlines = [Notice("", _headline(curve, limits)) for limits in each_limits]
    lines = [toned(_line(point), ROW_TONES[point.row.status]) for point in curve.points]
    table = Table.of(lines, keep=("p99 ttft ms", "p99 tpot ms"), sortable=False)
    return Section(_title(curve), [*headlines, table, Charts.drawn([_chart(curve)])])


def limits_text(limits: LatencyLimits, rows: Iterable[Row]) -> str:
    """The limits that these rows can be said to meet."""
    if not all(map(has_queue, rows)):
        return f"p99 tpot {limits.tpot_ms:g} ms"
    return f"p99 ttft {limits.ttft_ms:g} ms and tpot {limits.tpot_ms:g} ms"


def served_text(row: Row) -> str:
    """A server's work: its model, and the mean lengths of its requests."""
    lengths = zip(row.requests.mean_lengths if row.requests else (), ("in", "out"), strict=False)
    known = " and ".join(f"{tokens:.0f} {way}" for tokens, way in lengths if tokens)
    return joined(param(row, "model") or "an unnamed model", known.replace(" ", " tokens ", 1))


def _title(curve: ServingCurve) -> str:
    row = next(point.row for point in curve.points if point.tokens_per_s)
    if row.on_endpoint:
        return served_text(row) + (f", on {counted(row.device_count, 'GPU')}" if row.device_count else "")
    gpus = counted(row.device_count, "GPU") if row.device_count else "the GPUs"
    place = "a copy on each GPU" if row.plan == "each" else f"one job over {gpus}"
    engine = row.kernels.get("engine")
    return f"{curve.family}, {place}" + (f", through {engine}" if engine else "")


def _headline(curve: ServingCurve, limits: LatencyLimits) -> str:
    start = f"Best within {limits_text(limits, (point.row for point in curve.points))}"
    best = curve.best_within(limits)
    if not best:
        return f"{start}: none meets it"
    count, rate = requests(best.row), arrival_rate(best.row)
    where = f"{rate:g} requests/s" if rate else counted(count, "request") if count else best.row.name
    return f"{start}: {number(best.tokens_per_s)} {_unit(best.row)}, at {where}"


def _unit(row: Row) -> str:
    return "tokens/s" if row.on_endpoint else "tokens/s for each GPU"


def _line(point: ServingPoint) -> TableLine:
    row = point.row
    return {
        "requests": Cell(f"{requests(row) or NONE}{star(row)}", requests(row), is_figure=True),
        "requests/s": figure(arrival_rate(row), "{:g}"),
        "tokens/s" if row.on_endpoint else "tokens/s/GPU": figure(point.tokens_per_s)
        if row.status == "ok"
        else row.status,
        "goodput": figure(row.metrics["goodput"].value if "goodput" in row.metrics else None),
        "errors": Cell(f"{row.requests.failed} of {row.requests.sent}", is_figure=True)
        if row.requests
        else None,
        "tokens/s/user": figure(point.user_tokens_per_s),
        "p99 ttft ms": _tail(point.ttft),
        "p99 tpot ms": _tail(point.tpot),
        "J/token": figure(point.joules_per_token),
        "of peak bandwidth": figure(point.bandwidth_pct, "{:.0f}%"),
        "notes": joined(*warning_codes(row)),
    }


def _tail(tail: Tail | None) -> Cell:
    if tail and tail.is_bound:
        return Cell(f"<= {number(tail.ms)}", tail.ms, is_figure=True)
    return figure(tail.ms if tail else None)


def _chart(curve: ServingCurve) -> Chart | None:
    """Each GPU's throughput against each user's. A single point makes no curve."""
    labels = {
        (point.user_tokens_per_s, point.tokens_per_s): f"{rate:g}/s"
        if (rate := arrival_rate(point.row))
        else str(requests(point.row) or "")
        for point in curve.points
        if point.user_tokens_per_s and point.tokens_per_s
    }
    if len(labels) < 2:
        return None
    return line_chart(
        f"{curve.family}: {_unit(curve.points[0].row)}, by requests in flight",
        [Line("", list(labels), dots=True)],
        "tokens/s for each user",
        x_from_zero=True,
        point_labels=labels,
    )

"""A comparison in a sentence or two."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from appliance.groups import unique
from appliance.judge.comparison import Comparison, Mean, RowComparison, mean_of, uncertainty_of
from appliance.judge.ratio import RowVerdict, verdict
from appliance.report.document import Answer
from appliance.report.table import Tone
from appliance.report.text import is_even, relative
from appliance.words import counted, listed, some

ONLY_A_GUIDE = "They were not measured in the same way, so this is only a guide."
OTHER_MEASURE = "A latency or another measure"


class Speed(NamedTuple):
    name: str
    ratio: float  # to the base
    uncertainty: float  # the factor by which that may be off


def pair_answer(comparison: Comparison) -> Answer:
    run, base, mean = comparison.run, comparison.base, comparison.overall
    verdicts = Counter(row.verdict for row in comparison.rows)
    if mean and (verdicts["faster"] or verdicts["slower"]):
        title, texts = _overall(comparison, mean), [_tally(comparison), *_basis(mean, comparison.comparable)]
    elif comparison.worse:
        title, texts = f"{run} did worse than {base} in {counted(len(comparison.worse), 'test')}.", []
    elif mean:
        title = (
            f"There is no clear difference{' per GPU' * bool(mean.machine_ratio)} between {run} and {base}."
        )
        texts = [f"As a whole, {run} is {relative(mean.machine_ratio)}."] if mean.machine_ratio else []
    elif comparison.indicative:
        per_gpu = ", per GPU" * bool(comparison.reference)
        title, texts = f"{run} is {_than(comparison.indicative, base)}{per_gpu}.", [ONLY_A_GUIDE]
    elif comparison.reference:
        title = f"{run} cannot be compared with {base}."
        return Answer(
            "warn", title, "None of its tests has a published figure.", "`bench run` has such tests."
        )
    else:
        title, texts = f"{run} cannot be compared with {base}.", ["No test did the same work in both."]
    texts += [*_beside_the_rates(comparison), *_faults([comparison])]
    return Answer(_tone([comparison]), title, " ".join(texts))


def several_answer(comparisons: Sequence[Comparison], shared: Sequence[Sequence[RowComparison]]) -> Answer:
    """`shared` has each run's rows that count in all the runs."""
    base, margin_pct = comparisons[0].base, comparisons[0].margin_pct
    runs = [(one, rows, mean_of(rows)) for one, rows in zip(comparisons, shared, strict=True)]
    means = [mean for _, _, mean in runs if mean]
    texts: list[str] = []
    if means:
        speeds = [Speed(one.run, mean.ratio, uncertainty_of(rows)) for one, rows, mean in runs if mean]
        speeds = sorted([*speeds, Speed(base, 1, 1)], key=lambda one: -one.ratio)
        per_gpu = any(mean.machine_ratio for mean in means) or bool(comparisons[0].reference)
        title = _ranking(speeds, margin_pct, per_gpu=per_gpu)
        texts += _basis(means[0], len({row.name for one in comparisons for row in one.rows}))
        if apart := [one.run for one, _, mean in runs if not mean]:
            texts.append(f"{some(apart)} cannot be compared.")
        if any(one.indicative for one in comparisons):
            texts.append(ONLY_A_GUIDE)
    else:
        title = f"These {len(comparisons) + 1} results have no test in common."
    if lost := [one.run for one in comparisons if _lost(one)]:
        texts.append(f"Some tests that passed in {base} gave no figure in {some(lost)}.")
    if worse := [one.run for one in comparisons if _with_series(one, "slower")]:
        texts.append(f"{OTHER_MEASURE} is worse in {some(worse)} than in {base}.")
    if worse := [one.run for one in comparisons if one.regressions]:
        texts.append(f"The machine of {base} did worse in {some(worse)}.")
    return Answer(_tone(comparisons), title, " ".join([*texts, *_faults(comparisons)]))


def _leads(first: Speed, second: Speed, margin_pct: float) -> bool:
    ratio, factor = first.ratio / second.ratio, max(first.uncertainty, second.uncertainty)
    return verdict((ratio / factor, ratio * factor), margin_pct) == "faster"


def _ranking(speeds: Sequence[Speed], margin_pct: float, *, per_gpu: bool) -> str:
    """`speeds` has the fastest first. The leaders are those that it does not clearly beat."""
    where, count = " per GPU" * per_gpu, len(speeds)
    while _leads(speeds[0], speeds[count - 1], margin_pct):
        count -= 1
    if count == len(speeds):
        return f"There is no clear difference{where} between these {len(speeds)} results."
    leaders = [one.name for one in speeds[:count]]
    lead = _against(speeds[count - 1].ratio / speeds[count].ratio, speeds[count].name)
    if len(leaders) == 1:
        return f"{leaders[0]} is the fastest{where}: {lead}."
    return (
        f"{some(leaders) if len(leaders) > 3 else listed(leaders)} are the fastest{where}: at least {lead}."
    )


def _against(ratio: float, other: str) -> str:
    return f"{relative(ratio)} {'as' if ratio >= 2 or is_even(ratio) else 'than'} {other}"


def _overall(comparison: Comparison, mean: Mean) -> str:
    """The mean gives a direction only if a row that counts in it clearly goes that way."""
    direction = "faster" if mean.ratio > 1 else "slower"
    counted_rows = [row for row in comparison.rows if row.weight or not mean.weighted_rows]
    if any(row.verdict == direction for row in counted_rows) and not is_even(mean.ratio):
        return f"{comparison.run} is {_than(mean, comparison.base)}."
    unclear = f"{comparison.run} is not clearly faster or slower than {comparison.base}"
    return f"Overall, {unclear}{_as_a_whole(mean)}."


def _basis(mean: Mean, total: int) -> Iterator[str]:
    if (used := mean.weighted_rows or mean.rows) < total:
        yield f"The overall figure rests on {used} of the {total} tests."


def _than(mean: Mean, base: str) -> str:
    return _against(mean.ratio, base) + _as_a_whole(mean)


def _as_a_whole(mean: Mean) -> str:
    return f" per GPU, and {relative(mean.machine_ratio)} as a whole" if mean.machine_ratio else ""


def _tally(comparison: Comparison) -> str:
    verdicts = Counter[str](row.verdict for row in comparison.rows)
    counts = [f"{word} in {verdicts[word]}" for word in ("faster", "slower") if verdicts[word]]
    return f"It is clearly {listed(counts)} of {counted(comparison.comparable, 'test')}."


def _lost(comparison: Comparison) -> int:
    return sum(row.worse and row.verdict == "not-comparable" for row in comparison.rows)


def _with_series(comparison: Comparison, found: RowVerdict) -> int:
    """The number of rows in which a series has this verdict, and the rate has another."""
    rows = [row for row in comparison.rows if row.verdict != found]
    return sum(any(one.verdict == found for one in row.series.values()) for row in rows)


def _beside_the_rates(comparison: Comparison) -> Iterator[str]:
    if lost := _lost(comparison):
        yield f"{counted(lost, 'test')} that passed in {comparison.base} gave no figure."
    if worse := _with_series(comparison, "slower"):
        yield f"{OTHER_MEASURE} is worse in {counted(worse, 'test')}."
    if better := _with_series(comparison, "faster"):
        yield f"{OTHER_MEASURE} is better in {counted(better, 'test')}."
    if gpus := unique(gpu.label for row in comparison.rows for gpu in row.slow_gpus):
        yield f"{some(gpus)} fell behind the other GPUs."
    if comparison.regressions:
        yield "Both are from one machine, so look for what has changed."


def _faults(comparisons: Sequence[Comparison]) -> Iterator[str]:
    names = [comparisons[0].base] * bool(comparisons[0].base_faults)
    if names := names + [one.run for one in comparisons if one.faults]:
        yield f"Something is wrong with the hardware in {some(names)}."


def _tone(comparisons: Sequence[Comparison]) -> Tone:
    if any(one.regressions or one.faults or one.base_faults for one in comparisons):
        return "bad"
    return "" if all(one.overall or one.indicative for one in comparisons) else "warn"

"""Refuses a minimum that no healthy machine could meet, or that any would. That is the spec's fault."""

from collections.abc import Sequence

from appliance.errors import UsageError
from appliance.hardware.model import Device
from appliance.hardware.peaks import whole_card
from appliance.judge import standard
from appliance.judge.model import amount
from appliance.judge.spec.model import Spec
from appliance.judge.spec.products import cards_name, is_model

# By a row's tag or unit: far above any hardware's rate, and below a usual rate typed in a smaller unit.
MOST = {"storage": 1000, "host-bound": 2000, "communication": 10_000, "GB/s": 100_000, "TFLOP/s": 25_000}
WRONG_UNIT = 0.1  # a minimum below this share of the known rate


def refuse_impossible_minimums(spec: Spec, gpus: Sequence[Device]) -> None:
    for name, least in spec.minimum.items():
        entry = standard.catalog().entries.get(name)
        if entry is None or entry.unit not in MOST or spec.accept_trial:
            continue
        what = f"The spec's minimum for {name} is {amount(least)} {entry.unit}"
        if least > min(MOST[key] for key in MOST if key in (*entry.tags, entry.unit)):
            raise UsageError(f"{what}, which no hardware reaches. Give it in {entry.unit}, or with its unit.")
        for gpu in gpus:
            card = whole_card(gpu)
            if card and name in card.peak and least > card.peak[name].value and _is_ordered_model(gpu, spec):
                raise UsageError(
                    f"{what}, above the {amount(card.peak[name].value)} that the {card.name} has at peak. "
                    "A datasheet's figure with sparsity is twice the dense one."
                )


def refuse_wrong_unit(spec: Spec, name: str, known: float, what: str) -> None:
    if spec.minimum.get(name, known) < WRONG_UNIT * known:
        raise UsageError(
            f"The spec's minimum for {name} is {spec.minimum[name]:g}, less than a tenth of the "
            f"{amount(known)} {what}. Give it in the row's unit, {standard.catalog().entries[name].unit}."
        )


def _is_ordered_model(gpu: Device, spec: Spec) -> bool:
    return bool(spec.gpus.model and is_model(gpu, cards_name(gpu), spec.gpus.model))

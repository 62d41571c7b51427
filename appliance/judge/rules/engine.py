"""Applies every rule for which there is evidence."""

from collections.abc import Container, Iterator, Sequence
from importlib import import_module
from itertools import groupby

from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import Check, Component
from appliance.judge.rules.readings import GpuReadings
from appliance.judge.rules.registry import FUNCTIONS as FUNCTIONS
from appliance.judge.rules.registry import RULES as RULES
from appliance.judge.rules.registry import RuleFunction, Ruling, Scope
from appliance.judge.rules.remedies import CORRUPT_PART, SLOW_PART
from appliance.judge.rules.run import wrong_result
from appliance.judge.spec.model import Spec

# The files of rules, in the order in which a verdict lists their checks.
FILES = (
    *("run", "order", "layout", "rates", "soaks", "digests", "floors", "pace", "series", "baseline"),
    *("presence", "counters", "flags", "xids", "kernel_log", "gpu_links", "load", "slot", "clocks"),
    *("ports", "adapter_paths", "network", "pairs", "fabric", "host", "unchecked"),
    *("reruns", "node_count", "delivery", "outliers", "fleet", "switches"),
)
MODULES = [import_module(f"{__package__}.{name}").__name__ for name in FILES]


def node_checks(
    node: NodeEvidence, spec: Spec, *, only_failures: bool = False, only: Container[str] = RULES
) -> list[Check]:
    """The checks of one node, of its GPUs and of its ports. `only` has the names of the rules to apply."""
    kind = node.result.settings.device
    subjects: dict[Scope, Sequence[tuple[str | None, tuple[object, ...]]]] = {
        "node": [(kind, (node, spec))],
        "gpu": [(gpu.kind, (GpuReadings(node, gpu, spec.gpus),)) for gpu in node.devices],
        "port": [(kind, (node, spec, port)) for port in node.ports_as_used],
    }
    wanted = (one for one in in_order() if one.needs in node.has and one.rule.name in only)
    usable = (one for one in wanted if one.rule.remedy or not only_failures)
    checks = []
    for (_, scope), group in groupby(usable, lambda one: (one.apply.__module__, one.scope)):
        functions = list(group)
        for vendor, arguments in subjects.get(scope, ()):
            checks += [
                function.rule.check(ruling)
                for function in functions
                for ruling in _rulings(function, arguments, vendor)
                if ruling.status == "FAIL" or not only_failures
            ]
    parts = {name: part for name, row in node.rows.items() if (part := standard.part_without_gpu(row))}
    return [_off_the_gpus(one, parts[one.row]) if one.row in parts else one for one in checks]


def checks_in_scope(scope: Scope, *arguments: object) -> list[Check]:
    """The checks of the scope "fleet". The history applies those of "rerun" itself."""
    functions = [one for one in in_order() if one.scope == scope]
    checks = (one.rule.check(ruling) for one in functions for ruling in _rulings(one, arguments))
    return [
        _off_the_gpus(one, one.component) if one.row and one.component in SLOW_PART else one for one in checks
    ]


def _off_the_gpus(one: Check, part: Component) -> Check:
    """A check of a row that uses no GPU, pointed at the storage or the host that the row measures."""
    changes: dict[str, object] = dict.fromkeys(("gpu", "suspect", "cause", "detail"))
    if one.status == "FAIL" and RULES[one.name].limits_rate:
        changes["next_step"], changes["action"] = SLOW_PART[part]
    elif one.status == "FAIL" and one.name == wrong_result.name:
        changes["next_step"] = CORRUPT_PART[part]
    return one.model_copy(update=changes | {"message": one.text, "component": part})


def in_order() -> list[RuleFunction]:
    return sorted(FUNCTIONS, key=lambda one: MODULES.index(one.apply.__module__))


def _rulings(
    function: RuleFunction, arguments: Sequence[object], vendor: str | None = None
) -> Iterator[Ruling]:
    """What a function finds. On CPU workers, a rule for GPUs says only what it had to leave open."""
    applies = vendor is None or vendor in function.vendors
    if applies or vendor == "cpu":
        found = function.apply(*arguments)
        for ruling in [found] if isinstance(found, Ruling) else found or ():
            if applies or ruling.status == "INCONCLUSIVE":
                yield ruling

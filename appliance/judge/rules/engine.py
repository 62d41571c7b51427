"""Applies every rule for which there is evidence."""

from collections.abc import Container, Iterator, Sequence
from importlib import import_module
from itertools import groupby

from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import Check
from appliance.judge.rules.host_memory import of_host
from appliance.judge.rules.readings import readings_of
from appliance.judge.rules.registry import FUNCTIONS as FUNCTIONS
from appliance.judge.rules.registry import RULES as RULES
from appliance.judge.rules.registry import RuleFunction, Ruling, Scope
from appliance.judge.rules.storage import of_storage
from appliance.judge.spec.model import Spec

# The files of rules, in the order in which a verdict lists their checks.
FILES = (
    *("run", "order", "layout", "rates", "soaks", "power", "digests", "floors", "pace", "series", "baseline"),
    *("presence", "counters", "flags", "xids", "kernel_log", "gpu_links", "load", "slot", "clocks"),
    *("ports", "adapter_paths", "network", "pairs", "fabric", "host", "host_memory", "storage", "unchecked"),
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
        "gpu": [(gpu.kind, (readings_of(node, gpu, spec.gpus),)) for gpu in node.devices],
        "port": [(kind, (node, spec, port)) for port in node.ports or ()],
    }
    usable = [one for one in in_order() if one.needs in node.has and (one.rule.remedy or not only_failures)]
    usable = [one for one in usable if one.rule.name in only]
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
    on_storage = {name for name, row in node.rows.items() if row.on_storage}
    on_host = {name for name, row in node.rows.items() if row.host_only}
    checks = [of_host(one) if one.row in on_host else one for one in checks]
    return [of_storage(one) if one.row in on_storage else one for one in checks]


def checks_in_scope(scope: Scope, *arguments: object) -> list[Check]:
    """The checks of the scope "fleet". The history applies those of "rerun" itself."""
    functions = [one for one in in_order() if one.scope == scope]
    checks = (one.rule.check(ruling) for one in functions for ruling in _rulings(one, arguments))
    checks = (of_host(one) if one.row and one.component == "host" else one for one in checks)
    return [of_storage(one) if one.row and one.component == "storage" else one for one in checks]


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

"""Adds the checks that no run shows by itself: they come from setting runs side by side."""

from collections.abc import Hashable, Iterator, Sequence

from appliance.groups import group_by
from appliance.judge.evidence import gpu_in
from appliance.judge.history.missing import MissingGpus
from appliance.judge.history.steps import RunStep
from appliance.judge.history.timeline import Timeline
from appliance.judge.model import Check
from appliance.judge.rules.counters import ecc, remapping
from appliance.judge.rules.digests import digest_checks
from appliance.judge.rules.order import gpu_count
from appliance.judge.rules.registry import Ruling
from appliance.judge.rules.reruns import died, replaced
from appliance.judge.spec.model import Spec
from appliance.judge.verdict.node import with_digests_compared

# The counts for a card's life that only an uncorrectable memory error raises.
WEAR = {
    "ecc_uncorrected_lifetime": (ecc, "uncorrectable ECC errors"),
    "remapped_rows": (remapping, "remapped rows"),
}


def add_checks_between(
    steps: Sequence[RunStep], standing: Sequence[RunStep], timeline: Timeline, spec: Spec
) -> None:
    _vote_on_digests(steps, standing)
    missing, counts = MissingGpus(timeline), dict[tuple[Hashable, str], int]()
    for step in steps:
        checks = step.node.checks
        checks += list(_new_wear(step, counts))
        if spec.gpus.count is None and (gone := missing.off_the_bus(step.run)):
            checks.append(gone)
        if step.retest_of and len(step.cards) < len(step.retest_of.cards):  # it need not be on every GPU
            checks[:] = [one for one in checks if one.name != gpu_count.name]
    for older, newer in _successions(steps):
        older.node.checks += map(died.check, died.function(newer.node, older.node))
    for step in standing:
        step.node.checks += [replaced.check(replaced.function(step.node, one.node)) for one in step.replaces]
    for own in group_by(standing, lambda step: step.node.machine).values():
        last = max(own, key=lambda step: step.run)
        if spec.gpus.count is None and not missing.off_the_bus(last.newest.run):
            last.node.checks += filter(None, [missing.left_out([step.run for step in own])])


def _successions(steps: Sequence[RunStep]) -> Iterator[tuple[RunStep, RunStep]]:
    """Each run that is not the last on its GPUs, with the next."""
    last: dict[RunStep, RunStep] = {}  # by the full run
    for step in steps:
        yield from ((last[older], step) for older in step.follows)
        last[step.full_run] = step


def _vote_on_digests(steps: Sequence[RunStep], standing: Sequence[RunStep]) -> None:
    """Puts every run's digests to the fleet's vote. A card votes once for each digest."""
    if len(standing) > 1:
        for step, node in zip(standing, with_digests_compared([one.node for one in standing]), strict=True):
            step.node = node
    kept = set(standing)
    older = [step for step in reversed(steps) if step not in kept]
    seen = {(one.peers, one.gpu.uuid, one.digest) for step in standing for one in step.node.answers}
    unseen = []
    for step in older:
        votes = {(one.peers, one.gpu.uuid, one.digest): one for one in step.node.answers}
        unseen.append([one for vote, one in votes.items() if vote not in seen])
        seen |= votes.keys()
    if any(unseen):
        found = digest_checks([*unseen, *(step.node.answers for step in standing)])
        for step, own in zip(older, found, strict=False):
            step.node.checks += [one for one in own if one.status == "FAIL"]


def _new_wear(step: RunStep, counts: dict[tuple[Hashable, str], int]) -> Iterator[Check]:
    """The memory errors that a card has had since its last run. `counts` has each card's last counts."""
    failed = {(one.name, one.gpu.index) for one in step.node.checks if one.gpu and one.action == "replace"}
    for card, gpu in step.cards.items() if step.node.started_s else ():
        state = gpu_in(step.last_snapshot, gpu.index)
        for key, (rule, what) in WEAR.items():
            if (now := getattr(state, key)) is None:
                continue
            before, counts[card, key] = counts.get((card, key), now), now
            if now > before and (rule.name, gpu.index) not in failed:
                message = f"its {what} rose from {before:,} to {now:,} since its last run"
                yield rule.check(Ruling("FAIL", message, on=gpu, measured=now, limit=before))

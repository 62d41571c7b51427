"""Sets each GPU's digests against those of the others of its model and software, in a node or a fleet.

A fault that is the same in every repeat agrees with itself. Only other GPUs can show it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from appliance.groups import unique
from appliance.hardware.model import Device
from appliance.judge import standard
from appliance.judge.claim_evidence import ClaimEvidence
from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import Check
from appliance.judge.rules.registry import RetestPlan, Rule, Ruling
from appliance.judge.rules.remedies import NO_SECOND_CHANCE
from appliance.judge.spec.model import Spec
from appliance.words import some

MUST_HAVE_DIGESTS = "digests"  # a tag
MORE_GPUS = "Judge this run together with one from more GPUs of the same model, made with the same image."
WHOLE_NODE = (
    "This node's GPUs agree with each other. Compare its software and firmware with the other nodes'."
)


class GpuAnswer(NamedTuple):
    """What one GPU computed in one launch of a row."""

    row: str
    peers: object  # equal for GPUs that must give the same bits
    gpu: Device
    digest: str | None  # None if no two of its repeats were alike


def answers_of(node: NodeEvidence) -> list[GpuAnswer]:
    """The digests of every attempt, so that a later good one clears nothing."""
    software = node.result.software
    versions = repr(
        (software.bench, software.commit, software.cuda, software.rocm, sorted(software.packages.items()))
    )
    found = []
    for row, workers in node.workers_by_attempt:
        done = row.fingerprint, row.batch_size, versions
        for worker in workers:
            if worker.digests:
                gpu, values = node.device(worker.device), worker.digests.values
                model = node.machine.cpu.model if node.on_cpu else gpu.model
                card = model, gpu.pci_id, gpu.architecture, gpu.partition, gpu.driver
                setup = tuple(sorted(worker.digests.setup.items()))
                peers = row.name, done, card, setup, tuple(sorted(values))
                each = [values[name] for name in sorted(values)]
                found.append(
                    GpuAnswer(row.name, peers, gpu, " ".join(filter(None, each)) if all(each) else None)
                )
    return found


def _needs_other_runs(run: ClaimEvidence, one: Check) -> bool:
    """Whether one node lacks a majority against an odd digest. `configure` means that its GPUs agree."""
    return one.action == "configure" or len(run.settings.devices) < 3


@Rule(
    "digests",
    "node",
    "load",
    NO_SECOND_CHANCE,
    fault="permanent",
    spoils_baseline=True,
    retest=RetestPlan("burn", needs_other_runs=_needs_other_runs),
)
def digests(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """FAIL if a GPU's [digest](soaks.md#digests) differs from that of most other GPUs with the same model and
    software, in the node or the fleet. INCONCLUSIVE if no digest has a majority, as between two GPUs, or if
    one is missing.
    """
    for name, row in node.rows.items():
        if not standard.tagged(name, MUST_HAVE_DIGESTS) or standard.trial(node, row):
            continue
        for worker in node.workers(row):
            if worker.status == "ok" and not (worker.digests and worker.digests.values):
                gpu = node.device(worker.device)
                yield Ruling("INCONCLUSIVE", f"{name} left no digest", "Run it again.", on=gpu, row=name)
    yield from _vote([answers_of(node)])[0]


def digest_checks(nodes: Sequence[Sequence[GpuAnswer]]) -> list[list[Check]]:
    """For each node, the checks from a vote among the GPUs of all of them."""
    return [[digests.check(ruling) for ruling in own] for own in _vote(nodes)]


def _vote(nodes: Sequence[Sequence[GpuAnswer]]) -> list[list[Ruling]]:
    """The rulings for each node. Every GPU has one vote for each digest that it gave."""
    groups: dict[object, dict[int, list[GpuAnswer]]] = defaultdict(lambda: defaultdict(list))
    for place, answers in enumerate(nodes):
        for answer in dict.fromkeys(answers):
            groups[answer.peers][place].append(answer)
    found: list[list[Ruling]] = [[] for _ in nodes]
    compared: list[list[str]] = [[] for _ in nodes]
    for by_node in groups.values():
        votes = Counter(answer.digest for answers in by_node.values() for answer in answers)
        usual = _usual(votes)
        for place, answers in by_node.items():
            found[place] += _odd_ones(answers, votes, usual)
            if votes.total() > 1:
                compared[place].append(answers[0].row)
    return [
        own or [_summary(answers, rows)] for own, answers, rows in zip(found, nodes, compared, strict=True)
    ]


def _usual(votes: Counter[str | None]) -> str | None:
    """The digest that most of any dissenting GPU's others have, if there is one."""
    (digest, count), *rest = votes.most_common()
    if not rest:
        return digest
    return digest if count > rest[0][1] and 2 * count > votes.total() - 1 else None


def _odd_ones(
    answers: Sequence[GpuAnswer], votes: Counter[str | None], usual: str | None
) -> Iterator[Ruling]:
    """The rulings on those of one node's answers that are not the usual one."""
    alike = len(answers) > 1 and len({answer.digest for answer in answers}) == 1
    for row, _, gpu, digest in answers:
        if usual is not None and digest == usual:
            continue
        what = f"{row} gave the digest {digest}" if digest else f"{row} gave another digest in every repeat"
        if usual is not None:
            message = f"{what}, where {votes[usual]} of its model and software gave {usual}"
            yield Ruling(
                "FAIL",
                message,
                WHOLE_NODE if alike else None,
                on=gpu,
                row=row,
                measured=digest,
                limit=usual,
                action="configure" if alike else None,
            )
        else:
            why = "no digest has a majority among its like" if digest else "the software may be the cause"
            yield Ruling("INCONCLUSIVE", f"{what}; {why}", MORE_GPUS, on=gpu, row=row, measured=digest)


def _summary(answers: Sequence[GpuAnswer], compared_rows: Sequence[str]) -> Ruling:
    if compared_rows:
        rows = some(unique(compared_rows))
        return Ruling("PASS", f"GPUs of one model and software gave the same bits in {rows}")
    why = "no other GPU of this model ran the same software" if answers else "no row has digests"
    return Ruling("NOT_CHECKED", why)

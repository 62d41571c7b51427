"""Checks of the run itself: that it is whole, that its rows worked, and that its summary is true."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.judge.recomputed import differences_in_totals
from appliance.judge.rules.registry import Rule, Ruling
from appliance.judge.rules.remedies import NO_SECOND_CHANCE
from appliance.judge.rules.unfinished import how_far, unfinished_failures
from appliance.judge.spec.model import Spec
from appliance.results.model import DeviceResult, Row
from appliance.words import counted

RUN_SUITE = "Run `bench qualify` on the machine, or list the rows that you need under `rows:` in a spec."
UNEDITED = "Ask for the whole run folder, unedited. The other checks use the samples where there are any."
DIED = "The machine may have rebooted under load. Read its logs, and start a new run."
FIND_THE_LINK = "Run it on fewer GPUs with --gpus to find the GPU or link at fault, and have that examined."


@Rule("run", "node", "load", component="run", spoils_baseline=True)
def whole_run(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """INCONCLUSIVE if the run did not finish, or was killed in a burn. A kill in any other row is a NOTE."""
    if node.status == "complete":
        yield Ruling("PASS", "the run is complete")
    else:
        how = "was interrupted" if node.status == "interrupted" else "is still running, or was killed"
        if node.status == "running" and node.health and node.health[-1].running_row:
            how += f" during {node.health[-1].running_row}"
        progress = _progress(node, len(node.health) - 1)
        next_step = "Add --resume to its command to finish it."
        if progress and node.status == "running":
            next_step = f"Wait, if it is still running. {DIED}"
        yield Ruling("INCONCLUSIVE", f"the run {how}{progress}", next_step)
    yield from _killed(node)


def _progress(node: NodeEvidence, segment: int) -> str:
    """The end of a message, if that segment ended in a soak."""
    return "".join(
        f"; {how_far(node.result, soak)}" for soak in node.unfinished_soaks if soak.sitting == segment
    )


def _is_burn(node: NodeEvidence, name: str) -> bool:
    return name in standard.soak_names(node) or standard.tagged(name, "stress")


def fatal_burns(node: NodeEvidence) -> list[str]:
    """The burns in which a segment ended without warning. If node 0 died, it cannot tell of the others."""
    is_dead = node.status == "running" and (node.wrote_result or node.result.status != "running")
    rows = [segment.running_row for segment in (node.health if is_dead else node.health[:-1])]
    rows += [soak.name for soak in node.unfinished_soaks if is_dead and soak.sitting == len(node.health) - 1]
    return [name for name in dict.fromkeys(rows) if name and _is_burn(node, name)]


def _killed(node: NodeEvidence) -> Iterator[Ruling]:
    """The rows in which the run was killed. A reboot under load leaves the same record."""
    killed = {one.running_row: number for number, one in enumerate(node.health[:-1]) if one.running_row}
    for name, segment in killed.items():
        message = f"the run was killed during {name}, and then resumed{_progress(node, segment)}"
        if _is_burn(node, name):
            yield Ruling("INCONCLUSIVE", message, DIED, row=name)
        else:
            yield Ruling("NOTE", message, "Ask why, and read the machine's logs.", row=name, action="rerun")


@Rule("wrong-result", "node", "load", NO_SECOND_CHANCE, fault="permanent")
def wrong_result(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """FAIL if a row computed a wrong answer, in any attempt. In a row of links, the other nodes are
    INCONCLUSIVE.
    """
    for name, evidence in node.evidence.items():
        attempts, found = evidence.row.every_attempt, []
        for number, row in enumerate(attempts, 1):
            when = f" in attempt {number}" * (len(attempts) > 1)
            found += _wrong_workers(node, node.workers(row), name, f"{name}{when}")
        if not found and evidence.has_wrong_link:  # each link is a job of its own
            message = f"{name} was not judged, as another node's link gave a wrong result"
            found = [
                Ruling("INCONCLUSIVE", message, "Mend that node, and run again.", row=name, component="run")
            ]
        elif not found and any(row.wrong_result for row in attempts):
            where = " on some node of the job" * (evidence.row.plan == "nodes")
            found = [Ruling("FAIL", f"{name} gave a wrong result{where}", row=name)]
        yield from found
    cut_short = [
        one
        for soak in node.unfinished_soaks
        for one in _wrong_workers(node, soak.devices, soak.name, f"the unfinished {soak.name}")
    ]
    yield from cut_short
    if not cut_short and not any(row.wrong_result for row in node.attempts()):
        yield Ruling("PASS", "no row computed a wrong result")


def _wrong_workers(
    node: NodeEvidence, workers: Sequence[DeviceResult], row: str, subject: str
) -> list[Ruling]:
    """The workers' wrong results. One that several ranks held is the job's, unless a rank has its own."""
    wrong = [worker for worker in workers if worker.failure_kind == "wrong-result"]
    if own := [worker for worker in wrong if not worker.failure_is_shared]:
        return [
            Ruling("FAIL", f"{subject} gave a {w.reason}", on=node.device(w.device), row=row) for w in own
        ]
    return [
        Ruling("FAIL", f"{subject} gave a {w.reason}", FIND_THE_LINK, row=row, action="cabling")
        for w in wrong[:1]
    ]


@Rule(
    "rows",
    "node",
    "load",
    "Read its log.",
    "rerun",
    component="run",
    symptom=True,
    fault="permanent",
    spoils_baseline=True,
)
def rows_ran(node: NodeEvidence, spec: Spec) -> list[Ruling]:
    """FAIL if a row failed, or had a NaN loss in any attempt. INCONCLUSIVE if a required row is missing or
    ran at a halved batch size. A crash in an earlier attempt is a NOTE.
    """
    return [*_failures(node), *unfinished_failures(node), *_required(node, spec)]


def _failures(node: NodeEvidence) -> Iterator[Ruling]:
    for name, row in node.rows.items():
        if row.status == "failed" and not _only_wrong(row):
            failed = [w for w in node.workers(row) if w.is_cause]
            on = node.device(failed[0].device) if len(failed) == 1 and not row.on_endpoint else None
            log = failed[0].log if failed else None
            reason = failed[0].reason if on else row.reason
            message = f"{name} failed: {reason}"
            if any(worker.failure_kind == "not-finite" for worker in failed):  # a wrong answer too
                yield Ruling("FAIL", message, NO_SECOND_CHANCE, on=on, row=name, action="replace")
            else:
                yield Ruling("FAIL", message, f"Read {log}." if log else None, on=on, row=name)
        for number, earlier in enumerate(row.attempts, 1):
            if earlier.status == "failed" and not earlier.wrong_result:
                message = f"{name} failed in attempt {number}: {earlier.reason}"
                if any(w.failure_kind == "not-finite" for w in earlier.devices):  # a wrong answer too
                    yield Ruling("FAIL", message, NO_SECOND_CHANCE, row=name, action="replace")
                else:
                    yield Ruling("NOTE", message, "Ask what was changed before --resume.", row=name)


def _only_wrong(row: Row) -> bool:
    """The check of wrong results has said all there is to say."""
    wrong = [worker.failure_kind == "wrong-result" for worker in row.devices if worker.status == "failed"]
    return any(wrong) and (row.plan != "each" or all(wrong))


def _required(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """The rulings on required rows. A row that a limit names is left to that limit's rule."""
    planned = [entry.name for entry in node.result.settings.benchmarks]
    suite = standard.release_of(node).qualify
    wanted = spec.rows if spec.rows is not None else planned if spec.accept_trial else [*suite, *planned]
    missing: list[str] = []
    beyond: list[str] = []
    for name in dict.fromkeys(wanted):
        row = node.rows.get(name)
        if row and row.perf is not None and row.batch_size != row.requested_batch_size:
            message = f"{name} ran at batch {row.batch_size}, not {row.requested_batch_size}"
            next_step = (
                "Free the GPU's memory and run again. On a small card, leave it out of `rows:` in a spec."
            )
            yield Ruling("INCONCLUSIVE", message, next_step, row=name)
        if row and row.status != "skipped":
            continue
        if spec.rows is None and (name not in suite or standard.is_beyond(node, name)):
            (beyond if row or name in suite else missing).append(name)
        elif row:
            yield Ruling(
                "INCONCLUSIVE", f"{name} was skipped: {row.reason}", "Fix that, and run again.", row=name
            )
        else:
            missing.append(name)
    if missing:
        yield Ruling("INCONCLUSIVE", f"required rows are missing: {', '.join(missing)}", RUN_SUITE)
    if beyond:
        yield Ruling("NOT_APPLICABLE", f"this machine cannot run {', '.join(beyond)}")
    if done := sum(row.status == "ok" for row in node.rows.values()):
        yield Ruling("PASS", f"{counted(done, 'row')} ran to the end", measured=done)
    else:
        yield Ruling("INCONCLUSIVE", "no row ran to its end", RUN_SUITE)


@Rule("trial", "node", "load", component="run")
def trial(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """INCONCLUSIVE for a trial, or a NOTE with `accept_trial`."""
    ran = sum(row.status != "skipped" for row in node.rows.values())
    for why, names in standard.trial_rows(node).items():
        which = "every row" if len(names) == ran else ", ".join(names)
        message = f"{which} {why}, so this is a trial and qualifies no GPU"
        if spec.accept_trial:
            yield Ruling("NOTE", message)
        else:
            yield Ruling("INCONCLUSIVE", message, "Run `bench qualify` on the GPUs, with its defaults.")


@Rule("samples", "node", "samples", component="run", spoils_baseline=True)
def samples(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """INCONCLUSIVE if a row's summary, or the Score, disagrees with the samples."""
    # A row's own figures against its samples, and its devices against the inventory.
    listed, disputed = {device.index for device in node.devices}, defaultdict(list)
    for name, evidence in node.evidence.items():
        discrepancies, row = list(evidence.discrepancies), evidence.row
        used = {worker.device for worker in node.workers(row)}
        # In loopback, only one GPU of each adapter runs. A server uses the GPUs that it likes.
        is_on_all = not (
            row.definition.get("devices") or row.on_endpoint or (row.of_links and row.plan == "all")
        )
        if row.status == "ok" and not discrepancies and is_on_all and node.took_part(row) and used != listed:
            discrepancies.append(
                f"it ran on the devices {sorted(used)}, and the inventory lists {sorted(listed)}"
            )
        if discrepancies:
            disputed["; ".join(discrepancies)].append(name)
    for text, names in disputed.items():
        yield Ruling("INCONCLUSIVE", f"{', '.join(names)}: {text}", UNEDITED, row=names[0])
    if disputed:
        return
    if totals := list(differences_in_totals(node)):
        yield Ruling("INCONCLUSIVE", "; ".join(totals), UNEDITED)
    else:
        yield Ruling("PASS", "every row's summary agrees with its raw samples")

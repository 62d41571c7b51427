"""The page of `bench info`: the machine, the software, and what stands in a run's way."""

from appliance.report.document import Block, Document, FactList, Prose, Section
from appliance.report.sections.equipment import gpus_table, machine_facts, software_facts
from appliance.results.model import Info


def info_page(info: Info) -> Document:
    machine, software = info.machine, info.software
    facts = machine_facts(machine) | software_facts(software)
    facts |= {"torch": facts["torch"] or "not installed"} | ({} if machine.gpus else {"GPUs": "none"})
    outcome: list[Block] = [Prose(f"Note: {note}", "warn") for note in (*machine.notes, *info.notes)]
    outcome += [Prose(f"Problem: {problem}", "bad") for problem in info.problems]
    if not info.problems:
        device = "the CPU" if info.device == "cpu" else "these GPUs"
        outcome.append(Prose(f"Ready: `bench run` will use {device}.", "good"))
    listed = FactList([(name, value or "unknown") for name, value in facts.items()])
    return Document("This machine", [listed, gpus_table(machine), Section("", outcome)])

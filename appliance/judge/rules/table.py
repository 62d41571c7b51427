"""Every check that a verdict can hold. docs/checks.md is generated from this table."""

from typing import Literal, NamedTuple

from appliance.results.warnings import NEXT_STEP, WarningCode

# The gravest first. A reboot also resets every GPU.
Action = Literal["replace", "reboot", "reset", "cooling", "power", "cabling", "configure", "rerun"]
# What a check is about when it names no GPU and no port.
Component = Literal["gpus", "links", "network", "storage", "host", "run", "fleet", "folder"]

REPLACE = "Have the GPU replaced, or examined by its vendor."
NO_SECOND_CHANCE = f"{REPLACE} A later good run does not clear this."
RESET = "Reset the GPU, and start a new run. If the fault comes back, have the GPU replaced."
REBOOT = "Reboot the machine, and start a new run. If the fault comes back, have the GPU replaced."
COOLING = "Check the cooling."
SLOT = "Check the BIOS's PCIe settings, and have the board examined. An agreed link goes in the spec."
SLOW = "Fix the cause if one is named. Otherwise have the vendor examine the hardware."
RESEAT = "Have the vendor reseat the GPU and examine its board."
LINKS = "Check the fabric manager, and have the vendor examine the GPU's links and its board."
CABLE = "Check that port's cable, transceiver and switch port."
# For a card that a person can move.
IN_A_SLOT = {
    SLOT: "Reseat the card and check the BIOS. If that is the agreed slot, put it under gpus in the spec.",
    SLOW: "Fix the cause if one is named. Otherwise see if the fault follows the card to another slot.",
    RESEAT: "Reseat the card and its riser.",
    LINKS: "Reseat the card's bridge.",
}

OURS = "ours"
DCGM = "DCGM"
SPEC = "the spec"


class Rule(NamedTuple):
    fails_on: str = ""
    remedy: str | None = None  # the next step after a FAIL, unless the check knows a better one
    otherwise: str = ""  # when it is only a NOTE, or INCONCLUSIVE
    action: Action = "replace"  # likewise
    source: str = ""  # of its limit
    component: Component = "gpus"
    symptom: bool = False  # any other fault of the component is taken to explain it


def _rate(fails_on: str, otherwise: str = "", source: str = OURS) -> Rule:
    return Rule(fails_on, SLOW, otherwise, source=source, component="links", symptom=True)


def _about(component: Component, otherwise: str, source: str = "") -> Rule:
    return Rule(otherwise=otherwise, component=component, source=source)


ORDERED = Rule(
    "The machine does not meet this key of the spec.", "Ask the vendor for what was ordered.", source=SPEC
)
SETTING_ORDERED = ORDERED._replace(action="configure")
RATE_ORDERED = _rate("A row does not meet this key of the spec.", source=SPEC)

OF_THE_RUN = {
    "run": _about(
        "run",
        "INCONCLUSIVE if the run did not finish, or was killed in a burn. A kill in any other row is a NOTE.",
    ),
    "wrong-result": Rule("A row computed a wrong answer, in any attempt.", NO_SECOND_CHANCE),
    "digests": Rule(
        "A GPU's [digest](soaks.md#digests) differs from that of most other GPUs with the same model and "
        "software, in the node or the fleet.",
        NO_SECOND_CHANCE,
        "INCONCLUSIVE if no digest has a majority, as between two GPUs, or if one is missing.",
    ),
    "rows": Rule(
        "A row failed, or had a NaN loss in any attempt.",
        "Read its log.",
        "INCONCLUSIVE if a required row is missing or ran at a halved batch size. A crash in an earlier "
        "attempt is a NOTE.",
        action="rerun",
        component="run",
        symptom=True,
    ),
    "samples": _about("run", "INCONCLUSIVE if a row's summary, or the Score, disagrees with the samples."),
    "storage": _about(
        "storage", "A NOTE if a storage row had no direct I/O, or was cut to fit the free space."
    ),
    "trial": _about("run", "INCONCLUSIVE for a trial, or a NOTE with `accept_trial`."),
    "telemetry": _about("run", "INCONCLUSIVE if a GPU gave no reading during a row of 3 s or more.", OURS),
    "burn": _about("run", "INCONCLUSIVE if the spec has a limit on the burn, and no burn finished."),
    "min_burn_s": _about("run", "INCONCLUSIVE if the burns together were shorter than this.", SPEC),
    "power-reached": _about(
        "gpus", "A NOTE if a GPU's highest reading in the burns is below 75% of its power limit.", DCGM
    ),
    "health": _about("run", "NOT_APPLICABLE on the CPU, where it replaces the checks of a GPU's health."),
    "load": _about("run", "NOT_CHECKED in `bench check`, where it replaces every check that needs a run."),
}

OF_SPEED = {
    "spread": _rate(
        "A GPU is more than 10% below the median of the other GPUs of its model. In a host copy, it fails "
        "only below a third of that median.",
        "A smaller gap in a host copy is a NOTE. So is any gap in `launch-latency`.",
        "gpu-fryer; the third is ours",
    ),
    "known-rate": _rate(
        "A rate is below its [floor](#floors).",
        "A NOTE if the rate is just above the floor, or if the spec's `minimum` is below the floor.",
        "see [Floors](#floors)",
    ),
    "above-peak": _about("gpus", "INCONCLUSIVE if a rate is more than 5% above the datasheet's peak.", OURS),
    "baseline": _rate("A GPU is more than 10% below the slowest GPU of `--baseline`."),
    "outlier": _rate(
        "A rate is [far below the fleet's median](qualify.md#fleets).", "A NOTE if it is as far above."
    ),
    "host-bound": _about("host", "A NOTE that names the rows in which a GPU waited for the host.", OURS),
    "sustained": Rule(
        "A burn kept less than `min_sustained_pct` of its first rate.",
        COOLING,
        "A NOTE if the spec has no limit.",
        "cooling",
        SPEC,
    ),
    "clock": Rule(
        "Under load, the clock is below 40% of its maximum while the GPU is not at its power limit.",
        "Reset any locked or application clocks, and start a new run.",
        action="configure",
        source=OURS,
    ),
    **dict.fromkeys(("minimum", "max_latency_ms", "series"), RATE_ORDERED),
}

OF_A_GPU = {
    "card": _about(
        "gpus", "A NOTE if the card is not in the table of cards. INCONCLUSIVE if its PCI id is unread."
    ),
    "lost": Rule(
        "A GPU fell off the bus before or during the run, or is on the bus with no driver.",
        "Reboot the machine. If the GPU is lost again, have it and its power supply examined.",
        "INCONCLUSIVE if the driver counts a GPU and cannot open it. A card bound to vfio passes.",
        "reboot",
        DCGM,
    ),
    "driver": _about("gpus", "INCONCLUSIVE if a call to the driver hung, or ended in an error."),
    "recovery-action": Rule("The driver asks for a reset, a reboot or a drain.", RESET, "", "reset", DCGM),
    "ecc": Rule(
        "A GPU had an uncorrectable error since the driver was loaded, or more than "
        "`gpus.max_lifetime_ecc_errors` in its life.",
        REPLACE,
        "An error from before the driver was loaded is a NOTE.",
        source=DCGM,
    ),
    "ecc-corrected": Rule(
        "More corrected errors during the run than `gpus.max_corrected_ecc_errors`.",
        "See whether a longer --burn adds more.",
        "Any other corrected errors are a NOTE, with their count.",
        source=SPEC,
    ),
    "remapping": Rule(
        "A row remap or page retirement is pending or has failed. A GPU also fails with 512 remapped rows, "
        "with more than `gpus.max_remapped_rows`, or on NVIDIA with 63 retired pages.",
        REPLACE,
        "Fewer are a NOTE.",
        source=DCGM,
    ),
    "worn-memory": Rule(
        "SRAM errors are past the driver's threshold, memory is unrepairable, or a repair is pending.",
        REPLACE,
        source=DCGM,
    ),
    "inforom": Rule("The InfoROM is corrupt.", "Have the vendor reflash or replace the GPU.", source=DCGM),
    "xid": Rule(
        "During the run, Xid 46, 48, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143, 154, 155, 156 "
        "or 158, or one in `gpus.fail_xids`.",
        RESET,
        "Xids 144 to 150 are INCONCLUSIVE, unless the driver then asks for no recovery. Any other Xid is a "
        "NOTE.",
        "reset",
        "DCGM, and NVIDIA's catalogue of Xids",
    ),
    "slowdown": Rule(
        "A GPU reported thermal slowdown, hardware slowdown or the power brake. The ordinary power cap is "
        "not a fault.",
        "Check the cooling and the power supply.",
        "Only a NOTE on a T4 or a Quadro RTX 6000 or 8000. Hardware slowdown that shows only in "
        "`burn-pulse` is a NOTE too.",
        "cooling",
        DCGM,
    ),
    "gpus.max_temperature_c": Rule("A GPU was hotter than this in any row.", COOLING, "", "cooling", SPEC),
    "power-limit": Rule(
        "The power limit is below the card's default.",
        "Restore the default, or put the agreed limit under gpus.min_power_limit_w in the spec.",
        action="configure",
        source=OURS,
    ),
    "other-process": Rule(
        "More than 1 GiB of GPU memory was in use before the run. A card that drives a desktop may have 4 "
        "GiB, or a quarter of its memory, in use.",
        "Stop the other process, and start a new run.",
        action="rerun",
        source=OURS,
    ),
    "alike": Rule(
        "The GPUs of a node differ in model, memory or VBIOS.",
        "Have the GPUs made alike, or qualify each kind apart with --gpus.",
        "On desktop cards, a different VBIOS is only a NOTE.",
        "configure",
        "Azure's node checks",
    ),
}

OF_LINKS = {
    "pcie-generation": Rule(
        "Under load, an SXM or OAM card runs below its own PCIe generation, or a link runs below its slot's.",
        SLOT,
        "A PCIe card in an older slot is a NOTE.",
        "cabling",
        "the table of cards",
    ),
    "pcie-width": Rule(
        "Under load, an SXM or OAM card runs below its own width. A server's PCIe card fails with fewer "
        "than 8 lanes, or fewer than the other cards, if its slot has more. A desktop's card fails with "
        "fewer than 4.",
        SLOT,
        "Any other PCIe card in a narrower slot is a NOTE.",
        "cabling",
        "the table of cards; ours for PCIe cards",
    ),
    "pcie-replays": Rule(
        "A GPU had more than 80 replays in the run, at more than 31 a minute on Gen5 x16 (16 on Gen4, 8 on "
        "Gen3).",
        RESEAT,
        action="cabling",
        source=DCGM,
    ),
    "aer": Rule(
        "A GPU had an uncorrectable PCIe error since boot.",
        RESEAT,
        "A rise in corrected errors is a NOTE.",
        "cabling",
        OURS,
    ),
    "nvlink": Rule(
        "A link went down during the run. With two or more SXM cards, any link that is down fails. A "
        "bridged card fails if it has fewer links than the others.",
        LINKS,
        "Only a NOTE if some links are up on a lone GPU, or on two GPUs without switches. A card with no "
        "bridge is a NOTE too.",
        "cabling",
        "DCGM, and the table of cards",
    ),
    "xgmi": Rule(
        "A link is missing or narrow.",
        "Have the vendor examine the GPU's links and its board.",
        "Partitions and virtual functions cannot see their links.",
        "cabling",
        "the table of cards",
    ),
    "fabric": Rule(
        "The GPU's registration with the fabric manager failed or is unfinished, or the fabric is unhealthy.",
        "Check that the fabric manager runs on the host, in the driver's exact version, and read its log.",
        action="configure",
        source=DCGM,
    ),
    "link-errors": Rule(
        "During the run, the links between GPUs had an uncorrected error, or 100 CRC errors a second. They "
        "also fail with more than 100 replays, at more than 10 a minute.",
        LINKS,
        "Fewer errors are a NOTE. So are errors from before the run.",
        "cabling",
        "DCGM; the replays are ours",
    ),
    "links": Rule(
        "A pair of GPUs is [slow](multi-gpu.md#collectives) against the pairs with the same kind of path, "
        "or an NVLink pair is slower than PCIe. Between nodes, slow links fail if they are all the links "
        "of one GPU, or fewer than a quarter of all links.",
        "Check what joins those GPUs: the cables and adapters, or within a node the board.",
        "A NOTE if the paths were not recorded. Between nodes, more slow links are a NOTE, as layers of "
        "switches can cause that.",
        "cabling",
        OURS,
        "links",
    ),
}


def _network(fails_on: str, remedy: str | None, otherwise: str, action: Action, source: str) -> Rule:
    return Rule(fails_on, remedy, otherwise, action, source, "network")


OF_THE_NETWORK = {
    "infiniband-errors": _network(
        "An InfiniBand or RoCE port went down during the run, or counted more errors than `max_errors`.",
        CABLE,
        "Errors are a NOTE if the spec has no limit.",
        "cabling",
        OURS,
    ),
    "port-down": _about("network", "A NOTE if a port is down while others of its kind are active."),
    "adapter-pcie": _network(
        "An adapter's PCIe link cannot carry its line rate.",
        "Reseat the adapter, or move it to a slot with more lanes.",
        "A NOTE in a virtual machine, whose links may be made up.",
        "cabling",
        OURS,
    ),
    "transport": _network(
        "NCCL used TCP, and the spec has `infiniband` or `rdma`.",
        NEXT_STEP[WarningCode.TCP_FALLBACK],
        "A NOTE if the spec has neither key. INCONCLUSIVE if it has one, and a fleet ran no row between "
        "nodes.",
        "configure",
        SPEC,
    ),
    "line-rate": _network(
        "`all-reduce-multinode` or `pairs-multinode` reaches less than half the line rate of the adapters "
        "in use.",
        "Fix the cause if one is named. Otherwise check the cables and the switches.",
        "",
        "cabling",
        OURS,
    ),
}

OF_THE_HOST = {
    "acs": _about("host", "A NOTE if ACS redirects the traffic of a GPU's bridges. Only root can read it."),
    "iommu": _about("host", "A NOTE if the IOMMU translates the GPUs' addresses."),
    "gpu-direct": _about("host", "A NOTE if there is an RDMA adapter, and neither peermem nor dma-buf."),
    "governor": _about("host", "A NOTE if the CPUs' governor is `powersave`."),
    "persistence": _about("host", "A NOTE if persistence mode is off on a datacentre card.", DCGM),
}

OF_THE_ORDER = {
    "gpus": _about("gpus", "INCONCLUSIVE if no GPU is listed."),
    "gpus.count": ORDERED._replace(
        fails_on="The node's number of GPUs is not the spec's.",
        remedy="Check that the run was given every GPU, and that the driver lists them all.",
        action="configure",
    ),
    **dict.fromkeys(("gpus.model", "gpus.min_memory_gib"), ORDERED),
    **dict.fromkeys(("gpus.vbios", "gpus.min_driver", "gpus.ecc"), SETTING_ORDERED),
    **dict.fromkeys(
        ("host.cpu_model", "host.min_cpu_cores", "host.min_memory_gib", "host.disks"),
        ORDERED._replace(component="host"),
    ),
    "host.bios": SETTING_ORDERED._replace(component="host"),
    **{
        f"{section}.{key}": ORDERED._replace(action="cabling", component="network")
        for section in ("infiniband", "rdma")
        for key in ("ports", "devices", "min_rate_gbit_s")
    },
}

OF_A_FLEET = {
    "nodes": Rule(
        "One run was given twice, or the number of nodes is not the spec's `nodes`.",
        "Give one run for each node, and ask for any that is missing.",
        "NOT_CHECKED when one node judges its own new run. INCONCLUSIVE for a new run on several nodes, "
        "but fewer than were ordered.",
        "rerun",
        SPEC,
        "fleet",
    ),
    "left-out": _about(
        "folder",
        "INCONCLUSIVE if [an archive or a damaged run](qualify.md#folders-of-runs) is among the runs.",
    ),
    "replaced": _about(
        "run",
        "A NOTE if a newer run replaced an older one. INCONCLUSIVE if the newer has fewer GPUs, or if the "
        "older read wrong data from storage.",
    ),
    "fleet-alike": Rule(
        "A node has fewer GPUs than the rest.",
        "Check that the run was given every GPU, and that the driver lists them all.",
        "A different model, VBIOS or driver is a NOTE.",
        "configure",
        OURS,
    ),
}

SECTIONS = {
    "The run": OF_THE_RUN,
    "Speed": OF_SPEED,
    "Each GPU": OF_A_GPU,
    "Links": OF_LINKS,
    "The network": OF_THE_NETWORK,
    "The host": OF_THE_HOST,
    "The order": OF_THE_ORDER,
    "A fleet": OF_A_FLEET,
}
CHECKS = {name: rule for section in SECTIONS.values() for name, rule in section.items()}

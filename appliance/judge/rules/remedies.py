"""The next steps that several rules share."""

from appliance.judge.model import Action, Component

REPLACE = "Have the GPU replaced, or examined by its vendor."
STAYS_OPEN = "A later good run does not clear this."
NO_SECOND_CHANCE = f"{REPLACE} {STAYS_OPEN}"
RESET = "Reset the GPU, and start a new run. If the fault comes back, have the GPU replaced."
REBOOT = "Reboot the machine, and start a new run. If the fault comes back, have the GPU replaced."
COOLING = "Check the cooling."
POWER_SUPPLY = "Check the power supply."
SLOT = "Check the BIOS's PCIe settings, and have the board examined. An agreed link goes in the spec."
SLOW = "Fix the cause if one is named. Otherwise have the vendor examine the hardware."
RESEAT = "Have the vendor reseat the GPU and examine its board."
LINKS = "Check the fabric manager, and have the vendor examine the GPU's links and its board."
CABLE = "Check that port's cable, transceiver and switch port."
ORDERED = "Ask the vendor for what was ordered."
EVERY_GPU = "Check that the run was given every GPU, and that the driver lists them all."
REACH_THE_DRIVER = "Let the run reach the driver, and run again."
RESEAT_ADAPTER = "Reseat the adapter, or move it to another slot."
DIMMS = "Stop other work on the host. If it stays slow, check that every memory channel has its DIMM."
# For a row that uses no GPU, by what it measures: after a low rate, and after a wrong result.
SLOW_PART: dict[Component, tuple[str, Action]] = {
    "storage": ("Stop other work on that storage. If it stays slow, have its vendor examine it.", "replace"),
    "host": (DIMMS, "configure"),
}
CORRUPT_PART: dict[Component, str] = {
    "storage": f"Have the disk, its controller or the file server examined. {STAYS_OPEN}",
    "host": f"Have the host's memory and CPUs examined. {STAYS_OPEN}",
}
# By the action that a line of the kernel log calls for.
GPU_STEPS: dict[Action, str] = {
    "replace": REPLACE,
    "reboot": REBOOT,
    "reset": RESET,
    "cooling": COOLING,
    "power": "Check the GPU's power cables.",
    "cabling": RESEAT,
}
ADAPTER_STEPS: dict[Action, str] = {
    "reboot": "Reboot the machine. If the fault comes back, update the adapter's firmware, or replace it.",
    "cooling": "Check the airflow over the adapter and its transceiver.",
    "cabling": CABLE,
}
# For a card that a person can move.
IN_A_SLOT = {
    SLOT: "Reseat the card and check the BIOS. If that is the agreed slot, put it under gpus in the spec.",
    SLOW: "Fix the cause if one is named. Otherwise see if the fault follows the card to another slot.",
    RESEAT: "Reseat the card and its riser.",
    LINKS: "Reseat the card's bridge.",
}

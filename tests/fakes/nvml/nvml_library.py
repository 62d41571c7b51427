"""Stands in for libnvidia-ml.so, under the real `pynvml`: it returns codes and writes through pointers.

The machine is what `fakes.nvml_env` describes, and tests may change it between calls. The `fail` of the
machine or of a card maps a function's name, or "*", to a return code. A name without a version covers every
version. This file needs only the standard library, as a container gets its folder and nothing else.
"""

import ctypes
import itertools
import operator
import re
import time

MIB = 1 << 20
SUCCESS = 0
UNINITIALIZED = 1
INVALID_ARGUMENT = 2
NOT_SUPPORTED = 3
NOT_FOUND = 6
INSUFFICIENT_SIZE = 7
TIMEOUT = 10
FUNCTION_NOT_FOUND = 13
CORRUPTED_INFOROM = 14
ARGUMENT_VERSION_MISMATCH = 25
EVENT_XID = 8
UNSIGNED_INT, UNSIGNED_LONG_LONG = 1, 3
REMOTE_GPU, REMOTE_SWITCH = 0, 2
ALL_LINKS = 2**32 - 1
C2C_FIELDS = (170, 171, 172)  # the count of links, and each one's status and speed
SMALL_FIELDS = {82: "memory_temperature_c", 230: "recovery"}  # of 32 bits, each with the card's key
FABRIC_VERSIONS = {2: 550, 3: 580}  # the first driver that takes each version of the structure

# Functions by their name after nvmlDeviceGet, each with the key of the card that answers it.
TEXTS = {"Name": "name", "UUID": "uuid", "Serial": "serial", "VbiosVersion": "vbios"}
NUMBERS = {  # a list fills one pointer per item
    "CudaComputeCapability": "capability",
    "EccMode": "ecc",
    "VirtualizationMode": "virtualization",
    "EnforcedPowerLimit": "power_limit_mw",
    "PowerUsage": "power_mw",
    "MaxPcieLinkGeneration": "max_generation",
    "MaxPcieLinkWidth": "max_width",
    "CurrPcieLinkGeneration": "generation",
    "CurrPcieLinkWidth": "width",
    "CurrentClocksEventReasons": "reasons",
    "CurrentClocksThrottleReasons": "reasons",
    "MigMode": "mig_mode",
    "MaxMigDeviceCount": "mig_slots",
    "GpuInstanceId": "gpu_instance",
    "ComputeInstanceId": "compute_instance",
    "RemappedRows": "remapped",
    "RetiredPagesPendingStatus": "retirement_pending",
    "PcieReplayCounter": "replays",
    "GpuMaxPcieLinkGeneration": "card_generation",
    "PowerManagementDefaultLimit": "default_power_limit_mw",
    "DisplayActive": "display",
    "PersistenceMode": "persistence",
    "NumGpuCores": "cores",
    "MemoryBusWidth": "memory_bus_bits",
}

_addresses = itertools.count(0x1000, 0x10)  # shared, so that one library never takes another's handle


class Refusal(Exception):
    """Ends a call with the return code that it is given."""


class Library:
    """What `pynvml.nvmlLib` is set to. Its attributes that start with `nvml` are the C functions."""

    def __init__(self, machine):
        self.machine = machine
        self.on_call = lambda function, card: None  # a test's place to watch a card's calls, or hang one
        self._driver = Driver(machine)

    def __getattr__(self, function):
        body = getattr(self._driver, function) if function.startswith("nvml") else None
        if body is None or _failure(self.machine, function) == FUNCTION_NOT_FOUND:
            raise AttributeError(f"undefined symbol: {function}")

        def call(*arguments):
            try:
                _check(self.machine, function)
                if not self._driver.started and function != "nvmlInitWithFlags":
                    raise Refusal(UNINITIALIZED)
                arguments = [self._driver.resolve(argument) for argument in arguments]
                if arguments and isinstance(card := arguments[0], dict):
                    self.on_call(function, card)
                    _check(card, function)
                body(*arguments)
            except Refusal as refusal:
                return refusal.args[0]
            return SUCCESS

        return call

    @property
    def nvmlErrorString(self):
        """The binding asks for codes that it has no words for. It sets `restype`, which a method forbids."""
        return lambda code: f"Error {code}".encode()


class Driver:
    """The functions' bodies. Each gets a card for a handle, a number for a value, and a pointer's target."""

    def __init__(self, machine):
        self._machine = machine
        self._handles = {}
        self.started = False

    def resolve(self, argument):
        if isinstance(argument, ctypes._Pointer):
            return _pick(self._handles, ctypes.cast(argument, ctypes.c_void_p).value)
        if argument is None or isinstance(argument, ctypes.Array):
            return argument
        if hasattr(argument, "_obj"):  # from byref
            return argument._obj
        value = getattr(argument, "value", argument)
        return value if isinstance(value, bytes) else operator.index(value)

    def _hand_out(self, thing, handle):
        address = next(_addresses)
        self._handles[address] = thing
        ctypes.c_void_p.from_buffer(handle).value = address

    def __getattr__(self, function):
        query = function.removeprefix("nvmlDeviceGet")
        if query in TEXTS:
            return lambda card, buffer, size: _write_text(_known(card.get(TEXTS[query])), buffer, size)
        if query in NUMBERS:
            return lambda card, *targets: _write_numbers(_known(card.get(NUMBERS[query])), targets)
        return None

    def nvmlInitWithFlags(self, flags):
        self.started = True

    def nvmlSystemGetDriverVersion(self, buffer, size):
        _write_text(_known(self._machine["driver"]), buffer, size)

    def nvmlDeviceGetCount_v2(self, count):
        count.value = len(self._machine["cards"])

    def nvmlDeviceGetHandleByIndex_v2(self, index, handle):
        card = _pick(self._machine["cards"], index)
        _check(card, "nvmlDeviceGetHandleByIndex_v2")
        self._hand_out(card, handle)

    def nvmlDeviceGetHandleByUUID(self, uuid, handle):
        found = [card for card in self._machine["cards"] if card["uuid"] == uuid.decode()]
        if not found:
            raise Refusal(NOT_FOUND)
        self._hand_out(found[0], handle)

    def nvmlDeviceGetMigDeviceHandleByIndex(self, card, index, handle):
        slices = _known(card.get("slices"))
        if index >= len(slices) or slices[index] is None:
            raise Refusal(NOT_FOUND)
        self._hand_out(slices[index], handle)

    def nvmlDeviceGetPciInfo_v3(self, card, info):
        info.busId, info.pciDeviceId = _known(card.get("bus_id")).encode(), card["pci_id"]

    def nvmlDeviceGetMemoryInfo(self, card, memory):
        """The first version counts the driver's own memory as used."""
        memory.total = _known(card.get("memory_mib")) * MIB
        memory.used = (card["used_mib"] + card["reserved_mib"]) * MIB
        memory.free = memory.total - memory.used

    def nvmlDeviceGetMemoryInfo_v2(self, card, memory):
        _check_version(memory, 2)
        self.nvmlDeviceGetMemoryInfo(card, memory)
        memory.reserved = card["reserved_mib"] * MIB
        memory.used -= memory.reserved

    def nvmlDeviceGetUtilizationRates(self, card, rates):
        rates.gpu = _known(card.get("busy_pct"))

    def nvmlDeviceGetTotalEnergyConsumption(self, card, energy):
        """Counts up at the card's power."""
        energy.value = _known(card.get("energy_mj")) + int((card["power_mw"] or 0) * time.monotonic())

    def nvmlDeviceGetTemperatureV(self, card, info):
        _check_version(info, 1)
        info.temperature = _pick([card.get("temperature_c")], info.sensorType)

    def nvmlDeviceGetTemperature(self, card, sensor, temperature):
        temperature.value = _pick([card.get("temperature_c")], sensor)

    def nvmlDeviceGetClockInfo(self, card, kind, clock):
        clock.value = _pick({1: card.get("clock_mhz"), 2: card.get("memory_clock_mhz")}, kind)

    def nvmlDeviceGetMaxClockInfo(self, card, kind, clock):
        clock.value = _pick({1: card.get("max_clock_mhz"), 2: card.get("max_memory_clock_mhz")}, kind)

    def nvmlDeviceGetApplicationsClock(self, card, kind, clock):
        clock.value = _pick({0: card.get("application_clock_mhz")}, kind)

    def nvmlDeviceGetDefaultApplicationsClock(self, card, kind, clock):
        clock.value = _pick({0: card.get("default_application_clock_mhz")}, kind)

    def nvmlDeviceGetTemperatureThreshold(self, card, kind, limit):
        limit.value = _pick({2: card.get("max_memory_temperature_c")}, kind)

    def nvmlDeviceGetAttributes_v2(self, card, parts):
        parts.multiprocessorCount, parts.computeInstanceSliceCount = _known(card.get("sms_and_slices"))

    def nvmlDeviceGetMemoryErrorCounter(self, card, kind, period, location, count):
        in_sram = {(0, 1, 7): card.get("sram_corrected"), (1, 0, 7): card.get("sram_uncorrected")}
        count.value = _pick(in_sram, (kind, period, location))

    def nvmlDeviceGetTotalEccErrors(self, card, kind, period, count):
        count.value = _pick(_pick(card.get("ecc_errors"), kind), period)

    def nvmlDeviceGetRetiredPages(self, card, cause, count, addresses):
        pages = _pick(card.get("retired"), cause)
        _make_room(count, pages)
        for page in range(pages):
            addresses[page] = page

    def nvmlDeviceGetGraphicsRunningProcesses_v3(self, card, count, processes):
        pids = _known(card.get("graphics_pids"))
        _make_room(count, len(pids))
        for position, pid in enumerate(pids):
            processes[position].pid = pid

    def nvmlDeviceGetNvLinkState(self, card, link, active):
        active.value = _pick(card.get("nvlinks"), link)

    def nvmlDeviceGetNvLinkErrorCounter(self, card, link, counter, count):
        """The errors are all on the first link."""
        _pick(card.get("nvlinks"), link)
        count.value = _pick(card.get("nvlink_errors"), counter) * (link == 0)

    def nvmlDeviceGetNvLinkRemoteDeviceType(self, card, link, kind):
        kind.value = REMOTE_SWITCH if _peer(card, link) == "switch" else REMOTE_GPU

    def nvmlDeviceGetNvLinkRemotePciInfo_v2(self, card, link, info):
        """A switch that is not on this machine's bus has an address of all ones."""
        peer = _peer(card, link)
        info.busId = b"FFFFFFFF:FF:FF.0" if peer == "switch" else peer.encode()

    def nvmlDeviceGetFieldValues(self, card, count, fields):
        """Each field has its own return code, which `fail` sets by a name such as "field 230".

        The bytes that an answer does not fill hold rubbish.
        """
        for field in fields[:count]:
            field.value.ullVal = 12345 << 32 | 12345
            try:
                _check(card, f"field {field.fieldId}")
                _write_field(card, field)
                field.nvmlReturn = SUCCESS
            except Refusal as refusal:
                field.nvmlReturn = refusal.args[0]

    def nvmlDeviceGetGpuFabricInfo(self, card, info):
        info.state, info.status, _ = _known(card.get("fabric"))
        info.clusterUuid[0], info.cliqueId = card.get("clique", (0, 0))

    def nvmlDeviceGetGpuFabricInfoV(self, card, info):
        number = info.version >> 24
        branch = int((self._machine["driver"] or "0").partition(".")[0])
        if number not in FABRIC_VERSIONS or branch < FABRIC_VERSIONS[number]:
            raise Refusal(ARGUMENT_VERSION_MISMATCH)
        _check_version(info, number)
        self.nvmlDeviceGetGpuFabricInfo(card, info)
        info.healthMask = card.get("fabric_mask", 0)
        if number == 3:
            info.healthSummary = card["fabric"][2]

    def nvmlDeviceGetSramEccErrorStatus(self, card, status):
        _check_version(status, 1)
        status.bThresholdExceeded = _known(card.get("sram_worn"))

    def nvmlDeviceGetUnrepairableMemoryFlag_v1(self, card, status):
        _check_version(status, 1)
        status.unrepairableMemory = _known(card.get("unrepairable"))

    def nvmlDeviceGetRepairStatus(self, card, status):
        _check_version(status, 1)
        status.bChannelRepairPending, status.bTpcRepairPending = _known(card.get("repairs"))

    def nvmlDeviceValidateInforom(self, card):
        if _known(card.get("inforom_corrupt")):
            raise Refusal(CORRUPTED_INFOROM)

    def nvmlEventSetCreate(self, handle):
        self._hand_out([], handle)

    def nvmlDeviceRegisterEvents(self, card, kinds, events):
        _known(card.get("xids"))
        events.append((card, kinds))

    def nvmlEventSetWait_v2(self, events, event, timeout_ms):
        for card, kinds in events:
            _check(card, "nvmlEventSetWait_v2")
            if kinds & EVENT_XID and _known(card["xids"]):
                event.eventType, event.eventData = EVENT_XID, card["xids"].pop(0)
                named = card | {"uuid": card.get("xids_of", card.get("uuid"))}
                self._hand_out({"fail": {"*": 15}} if named["uuid"] == "a lost card" else named, event.device)
                return
        raise Refusal(TIMEOUT)


def _failure(owner, function):
    if not (failures := owner.get("fail")):
        return None
    plain = re.sub(r"(_v\d|WithFlags)$", "", function)
    return failures.get(function) or failures.get(plain) or failures.get("*")


def _check(owner, function):
    if code := _failure(owner, function):
        raise Refusal(code)


def _check_version(structure, number):
    """A version is the structure's size, with its number in the top byte."""
    if structure.version != ctypes.sizeof(structure) | number << 24:
        raise Refusal(ARGUMENT_VERSION_MISMATCH)


def _known(value):
    if value is None:
        raise Refusal(NOT_SUPPORTED)
    return value


def _pick(choices, key):
    if key not in (choices if isinstance(choices, dict) else range(len(_known(choices)))):
        raise Refusal(INVALID_ARGUMENT)
    return _known(choices[key])


def _peer(card, link):
    """Links beyond the end of `link_peers` lead to a switch. One that is down leads nowhere."""
    peers = _known(card.get("link_peers"))
    if not _pick(card.get("nvlinks"), link):
        raise Refusal(NOT_SUPPORTED)
    return _known(peers[link]) if link < len(peers) else "switch"


def _write_field(card, field):
    name = str(field.fieldId)
    if field.fieldId in SMALL_FIELDS:
        field.valueType, field.value.uiVal = UNSIGNED_INT, _known(card.get(SMALL_FIELDS[field.fieldId]))
        return
    if field.fieldId in C2C_FIELDS:
        links = _known(card.get("c2c_mb_s"))  # 0 for a link that is down
        answers = len(links), int(links[field.scopeId] > 0), links[field.scopeId] or None
        field.valueType, field.value.uiVal = UNSIGNED_INT, _known(answers[C2C_FIELDS.index(field.fieldId)])
        return
    if name in (card.get("nvlink5") or {}):  # the errors are all on the last link
        in_scope = field.scopeId in (ALL_LINKS, len(_known(card.get("nvlinks"))) - 1)
        value = card["nvlink5"][name] if in_scope else 0
    else:
        value = _known(card.get("slowdown_ns")).get(name)
    field.valueType, field.value.ullVal = UNSIGNED_LONG_LONG, _known(value)


def _make_room(count, needed):
    """`count` brings the size of the caller's array, and takes back the size needed."""
    room, count.value = count.value, needed
    if room < needed:
        raise Refusal(INSUFFICIENT_SIZE)


def _write_text(text, buffer, size):
    if len(text.encode()) >= size:
        raise Refusal(INSUFFICIENT_SIZE)
    buffer.value = text.encode()


def _write_numbers(answer, targets):
    for target, number in zip(targets, answer if isinstance(answer, list | tuple) else [answer], strict=True):
        target.value = number

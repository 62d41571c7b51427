"""Boards, GPUs and adapters for a `fakes.Sysroot`, as the kernel shows them."""

import struct

SPEEDS = {1: "2.5", 2: "5.0", 3: "8.0", 4: "16.0", 5: "32.0", 6: "64.0"}
NODES = "/sys/class/kfd/kfd/topology/nodes"
ABSENT = 0xFFFF
RESIDENCIES = ["accumulation_counter"] + [
    f"{limit}_residency_acc" for limit in ("prochot", "ppt", "socket_thm", "vr_thm", "hbm_thm")
]
# Each field's id in version 1.9, and its format.
FIELDS = {
    "temperature_mem": (1, "H"),
    "energy_accumulator": (7, "Q"),
    "system_clock_counter": (8, "Q"),
    **{name: (9 + n, "I") for n, name in enumerate(RESIDENCIES)},
    "xgmi_link_width": (18, "H"),
    "pcie_replay_count_acc": (25, "Q"),
    "xgmi_link_status": (31, "8H"),
    "indep_throttle_status": (None, "Q"),
}


def _instinct(energy, width, replays, residency=None, status=None):
    offsets = {"temperature_mem": 6, "energy_accumulator": energy, "system_clock_counter": energy + 8}
    offsets |= {"xgmi_link_width": width, "pcie_replay_count_acc": replays}
    if residency:
        offsets |= {name: residency + 4 * n for n, name in enumerate(RESIDENCIES)}
    if status:
        offsets["xgmi_link_status"] = status
    return offsets


# By minor version, the size and the offsets. They are written out so that they check the parser's layouts.
TABLES = {
    1: (96, {"temperature_mem": 8}),
    2: (104, {"temperature_mem": 8}),
    3: (120, {"temperature_mem": 8, "indep_throttle_status": 112}),
    4: (288, _instinct(24, 52, 88)),
    5: (360, _instinct(88, 116, 152)),
    6: (1664, _instinct(16, 64, 104, 32)),
    7: (2208, _instinct(24, 72, 112, 40, 264)),
    8: (3872, _instinct(24, 72, 112, 40, 264)),
}
HEALTHY = dict.fromkeys(FIELDS, 0) | {
    "temperature_mem": 55,
    "energy_accumulator": 5000 << 16,
    "accumulation_counter": 1_000_000,
    "xgmi_link_width": 16,
    "xgmi_link_status": (ABSENT, *[1] * 7),
}


def gpu_metrics(version=(1, 7), **fields):
    """A healthy card's table. None is all ones. Unless given, the clock is a millisecond for each cycle."""
    assert fields.keys() <= FIELDS.keys()
    values = HEALTHY | fields
    if "system_clock_counter" not in fields:
        values["system_clock_counter"] = (values["accumulation_counter"] or 0) * 10**6

    def packed(name):
        form, value = f"<{FIELDS[name][1]}", values[name]
        if value is None:
            return b"\xff" * struct.calcsize(form)
        return struct.pack(form, *value) if name == "xgmi_link_status" else struct.pack(form, value)

    if version == (1, 9):
        parts = [struct.pack("<QH", 2 << 20 | 1, 74)]  # the hotspot, which the parser must step over
        for name, (number, form) in FIELDS.items():
            if number:
                kind = {"H": 2, "I": 4, "Q": 6}[form[-1]]
                parts.append(
                    struct.pack("<Q", kind << 20 | number << 10 | int(form[:-1] or 1)) + packed(name)
                )
        body = b"".join(parts)
        return struct.pack("<HBBi", 8 + len(body), *version, len(parts)) + body
    size, offsets = TABLES.get(version[1], TABLES[8])
    table = bytearray(struct.pack("<HBB", size, *version).ljust(size, b"\xff"))
    for name, offset in offsets.items():
        table[offset : offset + len(packed(name))] = packed(name)
    return bytes(table)


def set_metrics(card, **fields):
    (card / "gpu_metrics").write_bytes(gpu_metrics(**fields))


def pcie_link(root, folder, generation=5, width=16):
    files = {"max_link_speed": "32.0 GT/s PCIe", "max_link_width": 16, "current_link_width": width}
    speed = f"{SPEEDS[generation]} GT/s PCIe" if generation else "Unknown"
    root.write(folder, files | {"current_link_speed": speed})


def config_space(acs=False, privileged=True):
    """A port with AER and then ACS. Without privilege, the kernel gives only the first 64 bytes."""
    space = bytearray(4096)
    struct.pack_into("<I", space, 0x100, 0x148 << 20 | 0x1_0001)
    struct.pack_into("<IHH", space, 0x148, 0x1_000D, 0x5F, 0x1D if acs else 0x01)
    return bytes(space if privileged else space[:64])


def set_aer(root, address, corrected=0, nonfatal=0, fatal=0, unsupported=0):
    root.write(
        f"/sys/bus/pci/devices/{address}",
        {
            "aer_dev_correctable": f"RxErr 0\nBadTLP {corrected}\nNonFatalErr 0\nTOTAL_ERR_COR {corrected}",
            "aer_dev_nonfatal": (
                f"CmpltTO {nonfatal}\nUnsupReq {unsupported}\nTOTAL_ERR_NONFATAL {nonfatal + unsupported}"
            ),
            "aer_dev_fatal": f"DLP {fatal}\nUnsupReq 0\nTOTAL_ERR_FATAL {fatal}",
        },
    )


def _bind(root, folder, driver, numa_node):
    root.write(folder, {"numa_node": numa_node})
    root.path(f"{folder}/config").write_bytes(config_space())
    if driver:
        root.path(f"/sys/bus/pci/drivers/{driver}").mkdir(parents=True, exist_ok=True)
        root.link(f"{folder}/driver", f"/sys/bus/pci/drivers/{driver}")


def nvidia_gpu(
    root,
    number=0,
    *,
    device_id=0x2330,
    driver="nvidia",
    numa_node=0,
    bridges=None,
    slot_width=16,
    answers=True,
    acs=False,
    privileged=True,
    iommu=None,
):
    """The PCI function of `fakes.h100(number)`, by default behind a switch of its own. Returns its folder.

    `bridges` is as in `BusGpu`, and GPUs may share them. `iommu` is the type of its group, such as DMA-FQ.
    """
    bus = 0x53 + 0x0B * number
    own = (f"pci0000:{bus - 3:02x}", *(f"0000:{bus - above:02x}:00.0" for above in (3, 2, 1)))
    complex_name, *ports = bridges or own
    folder = f"/sys/devices/{complex_name}"
    for port in ports:
        if not root.path(f"{folder}/{port}").exists():
            root.pci(port, 0x1000, 0xC030, 0x060400, under=folder)
        folder = f"{folder}/{port}"
        root.write(folder, {"max_link_width": slot_width if port == ports[-1] else 16})
        root.path(f"{folder}/config").write_bytes(config_space(acs and port == ports[-1], privileged))
    address = f"0000:{bus:02x}:00.0"
    card = root.pci(address, 0x10DE, device_id, under=folder)
    _bind(root, card, driver, numa_node)
    pcie_link(root, card, width=slot_width)
    set_aer(root, address)
    if not answers:
        root.path(f"{card}/config").write_bytes(b"\xff" * 64)
    if iommu:
        root.write(f"/sys/kernel/iommu_groups/{number}", {"type": iommu})
        root.link(f"{card}/iommu_group", f"/sys/kernel/iommu_groups/{number}")
    return root.path(card)


def xgmi_board(root, cards=8, *, given=None, missing=(), device_id=0x74A1, **metrics):
    """A healthy MI300X board, in a root that has no other AMD card. Returns the cards' folders.

    `given` lists the cards that a container was given, and `missing` the pairs of cards that have no link.
    """
    folders = []
    for number in range(cards):
        passed_in = given is None or number in given
        card = root.amd_card(number, device_id=device_id, passed_in=passed_in)
        folder, outer_port = card.relative_to(root.root), card.parent.relative_to(root.root)
        root.write(outer_port, {"vendor": "0x1022"})
        pcie_link(root, outer_port)
        _bind(root, folder, "amdgpu", number // 4)
        set_aer(root, card.name)
        (card / "pcie_replay_count").unlink()
        peers = [n for n in range(cards) if n != number and {n, number} not in map(set, missing)]
        status = (*[1] * len(peers), *[0] * (cards - 1 - len(peers)), *[ABSENT] * (9 - cards))
        set_metrics(card, **{"xgmi_link_status": status} | metrics)
        for position, (kind, node, weight) in enumerate([(2, 0, 20), *((11, n + 1, 15) for n in peers)]):
            link = f"{NODES}/{number + 1}/io_links/{position}"
            if passed_in:
                text = f"type {kind}\nnode_from {number + 1}\nnode_to {node}\nweight {weight}"
                root.write(link, {"properties": text})
            else:
                root.path(f"{link}/properties").mkdir(parents=True)
        folders.append(card)
    return folders


def rdma_adapter(
    root,
    number=0,
    *,
    link_layer="InfiniBand",
    rate=400,
    active=True,
    generation=5,
    width=16,
    guid=None,
    address=None,
    virtual=False,
):
    """The adapter mlx5_<number>. Returns its port's folder. A RoCE port's interface is eth<number>."""
    function = root.pci(address or f"0000:{0xC0 + number:02x}:00.0", 0x15B3, 0x1021, 0x020700)
    pcie_link(root, function, generation, width)
    if virtual:
        root.link(f"{function}/physfn", "/sys/devices/pci0000:00/0000:bf:00.0")
    adapter = f"/sys/class/infiniband/mlx5_{number}"
    root.link(f"{adapter}/device", function)
    root.write(adapter, {"sys_image_guid": guid or f"a088:c203:0000:{number + 1:04x}"})
    port = f"{adapter}/ports/1"
    state = "4: ACTIVE" if active else "1: DOWN"
    root.write(port, {"link_layer": link_layer, "state": state, "rate": f"{rate} Gb/sec (4X NDR)"})
    root.write(f"{port}/counters", {"link_downed": 0, "symbol_error": 0, "port_rcv_errors": 0})
    if link_layer == "Ethernet":
        root.write(port, {"gid_attrs/ndevs/0": f"eth{number}"})
        root.write(f"{function}/net/eth{number}", {"carrier_down_count": 0, "statistics/rx_crc_errors": 0})
    return root.path(port)

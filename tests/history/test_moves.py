"""A card with a permanent fault moves to another slot or node, or is really replaced."""

from datetime import UTC, datetime

import pytest

from tests.fakes.hardware import h100
from tests.history.conftest import fates, wrong
from tests.qualify.rules import bus

pytestmark = pytest.mark.slow
FAULTY = h100(1)["serial"]


@pytest.fixture
def run(night):
    """A run of a node with these cards, slot by slot. None is a slot that the run leaves out."""

    def write(day, numbers, node=0, hour=0, edit=lambda gpu: None, **values):
        slots = [(n, h100(slot)["bus_id"]) for slot, n in enumerate(numbers) if n is not None]

        def change(result):
            result["started"] = datetime(2026, 1, day, hour, tzinfo=UTC).isoformat()
            for gpu in result["machine"]["gpus"]:
                edit(gpu)

        cards = [h100(n, used_mib=0, bus_id=address) for n, address in slots]
        night(day, node, change, cards=cards, build=bus(len(numbers)), **values)

    return write


def open_faults(verdict):
    return [(one.node, one.serial) for one in verdict.history if one.state == "open"]


@pytest.mark.parametrize(
    ("before", "after"), [(([0, 1], [4, 5]), ([0, 5], [4, 1])), (([1], [5]), ([5], [1]))], ids=["two", "one"]
)
def test_it_is_followed_to_another_node_on_the_same_day(run, judged, before, after):
    run(1, before[0], hour=9, **wrong(gpu=before[0].index(1)))
    run(1, before[1], node=1, hour=9)
    for node, numbers in enumerate(after):
        run(1, numbers, node, hour=14)
    assert [serial for _, serial in open_faults(judged())] == [FAULTY]


@pytest.mark.parametrize(
    "runs",
    [
        [[0, 1, 2, 3], [0, 1, None, None], [0, 3, 2, None]],
        [[0, 1, 2, None], [0, 3, 2, None]],
    ],
    ids=["after a run on two", "with a card that no run had"],
)
def test_it_changes_slots_and_is_left_out(run, judged, runs):
    for day, numbers in enumerate(runs, 1):
        run(day, numbers, **wrong() if day == 1 else {})
    assert open_faults(judged()) == [("n0", FAULTY)]
    run(5, [0, 3, 2, 20])
    assert (judged().verdict, open_faults(judged())) == ("PASS", [])


def test_it_changes_slots_and_its_marks_cannot_be_read(run, judged):
    run(1, [0, 1, 2, 3], **wrong())
    run(2, [0, 3, 2, 1], edit=lambda gpu: gpu["serial"] == FAULTY and gpu.update(uuid=None, serial=None))
    assert open_faults(judged()) == [("n0", FAULTY)]


def test_the_new_card_is_named_though_the_slots_were_shuffled(run, judged):
    run(1, [0, 1, 2, 3], **wrong())
    run(2, [0, 3, 2, 20])
    found = judged(serials=[h100(n)["serial"] for n in range(4)])
    assert (found.verdict, [one.new_serial for one in found.history]) == ("PASS", [h100(20)["serial"]])


def test_it_is_tried_alone_and_then_replaced(run, judged):
    run(1, [0, 1, 2, 3], **wrong())
    run(2, [None, 1, None, None], rows=["burn"])
    for day in (3, 4):
        run(day, [0, 20, 2, 3])
    found = judged()
    assert (found.verdict, len(found.nodes)) == ("PASS", 1)
    assert fates(found.history) == [("wrong-result", "replaced")]


@pytest.mark.parametrize("modes", [(None, "cpx"), ("cpx", None)])
def test_an_amd_card_is_followed_into_another_partition_mode(night, judged, modes):
    def write(day, node, numbers, **values):
        def change(result):
            for gpu, n in zip(result["machine"]["gpus"], numbers, strict=True):
                uuid = f"GPU-{modes[node]}-{n}"
                gpu.update(uuid=uuid, serial=f"69225100{n:04}", partition=modes[node])

        night(day, node, change, cards=[], amd=4, **values)

    write(1, 0, [0, 1, 2, 3], **wrong())
    write(2, 0, [0, 5, 2, 3])
    write(2, 1, [4, 1, 6, 7])
    assert open_faults(judged()) == [("n1", "692251000001")]

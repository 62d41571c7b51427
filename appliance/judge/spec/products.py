"""Whether a card, or an amount of memory, is what an order means by its name or its nominal size."""

import re
from typing import NamedTuple

from appliance.hardware.model import Device
from appliance.hardware.peaks import card_of, table

# Words that tell no two cards apart.
FILLERS = re.compile(
    r"\((r|tm)\)|[®™]|\brtx|\b(nvidia|amd|tesla|geforce|quadro|radeon|instinct|tensor core|gpus?|hgx|edition"
    r"|generation|blackwell|accelerator|superchip|hbm\d?e?|gddr\dx?)\b"
)
FORM = re.compile(r"(sxm)\d?\b|\b(pcie|nvl|oam|max q|server|workstation)\b")
MEMORY = re.compile(r"\b(\d{1,3}) ?(?:gb|gib)\b|\b(\d{2,3})g\b")
# Real cards that the table of cards lacks. An order for one of these is no typing mistake.
OTHER_CARDS = re.compile(
    r"a(2|16|30|40|800)|a10g|h800|l(2|20|40)|p(4|40|100)|k80|b100|mi(50|60|100|250x?)"
    r"|(a|pro|rx|prow)?\d{4}(ti|super|ada|d|xtx?)*"
)
SOLD_GIB = (
    4,
    6,
    8,
    10,
    11,
    12,
    16,
    20,
    24,
    32,
    40,
    48,
    64,
    72,
    80,
    94,
    96,
    128,
    141,
    144,
    180,
    186,
    192,
    256,
    288,
)
# ECC takes a sixteenth of GDDR memory, and a B300's 288 GB are decimal.
SOLD_WITH_MORE_RESERVED = (16, 20, 24, 32, 48, 288)
USABLE, USABLE_WITH_MORE_RESERVED = 0.98, 0.93
KERNEL_GIB = 1.0  # that Linux keeps for itself, beside 2% of the RAM


class ProductName(NamedTuple):
    words: tuple[str, ...]
    form: str | None
    memory_gib: int | None

    @property
    def core(self) -> str:
        return "".join(self.words)


def product_name(text: str) -> ProductName:
    text = re.sub(r"[-_,/]", " ", text.casefold().replace("pci-e", "pcie"))
    form, memory = FORM.search(text), MEMORY.search(text)
    words = tuple(FILLERS.sub(" ", MEMORY.sub(" ", FORM.sub(" ", text))).split())
    # The driver calls an H100 SXM "H100 80GB HBM3".
    implied = "sxm" if words == ("h100",) and "hbm3" in text else None
    return ProductName(
        words, form[1] or form[2] if form else implied, int(memory[1] or memory[2]) if memory else None
    )


def is_model(gpu: Device, driver_name: str | None, ordered: str) -> bool | None:
    """Whether a card is the ordered model. None if the card, or the order, does not say which it is."""
    card = None if gpu.partition == "vgpu" else card_of(gpu)
    names = [name for name in (driver_name, card and card.name) if name]
    if not names:
        return None
    own, listed, wanted = product_name(names[0]), product_name(names[-1]), product_name(ordered)
    if ordered.casefold().split() == names[0].casefold().split():
        return True
    # Some drivers' names have more words than the product's. One that has other words is believed.
    agrees = set(listed.words) & set(own.words) and own.form in (None, listed.form, card and card.form)
    known = [product_name(card.name) for card in table().cards.values()]
    if wanted.core not in (own.core, listed.core if agrees else None):
        if card and " or " in card.name and wanted.core in listed.words:  # one id for two products
            return wanted.core in own.words if driver_name else None
        is_real = any(wanted.core == one.core for one in known) or OTHER_CARDS.fullmatch(wanted.core)
        return False if is_real else None
    form = own.form or listed.form or (card.form if card else None)
    sizes = {sold_gib(gpu.memory_mib) if not gpu.partition else None, own.memory_gib, listed.memory_gib} - {
        None
    }
    if wanted.memory_gib and sizes and wanted.memory_gib not in sizes:
        return False
    if wanted.form:
        return None if form is None else wanted.form == form
    forms = {one.form for one in known if one.core == wanted.core}
    if form in ("pcie", "nvl") and len(forms) > 1:  # the lesser form of a card that also comes as SXM
        return False if None in forms else None
    return True


def sold_gib(memory_mib: int | None) -> int | None:
    """The nominal size of a card for which the driver reports this much."""
    gib = (memory_mib or 0) / 1024
    size = next((size for size in SOLD_GIB if size >= gib), 0)
    usable = USABLE_WITH_MORE_RESERVED if size in SOLD_WITH_MORE_RESERVED else USABLE
    return size if size and gib >= usable * size else None


def has_nominal_ram(reported_gib: float, ordered_gib: float) -> bool:
    """Whether the order is a sum of equal modules, and all are there. One of 32 is 3% of the whole."""
    is_nominal = any(ordered_gib == modules * 2**power for modules in (1, 3, 9) for power in range(2, 16))
    return is_nominal and reported_gib >= USABLE * ordered_gib - KERNEL_GIB


def cards_name(gpu: Device) -> str | None:
    """A card's model, without the MIG profile. The driver names a slice for its card and its profile."""
    return gpu.model.partition(" MIG ")[0] if gpu.model else None

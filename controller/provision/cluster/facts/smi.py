"""Reading nvidia-smi: its table in every generation's layout, --query-gpu CSV, -L and -q."""

import re
from dataclasses import replace

from provision.core.errors import ProvisionError
from provision.core.frozen import frozen
from provision.core.hardware import Gpu, identify

_LONGEST_LINE = 1000
_DRIVER = r"[0-9]{3}\.[0-9]{1,3}(?:\.[0-9]{1,3})?"
_FAULTS = {
    "driver_library_mismatch": "version mismatch",
    "driver_not_loaded": "couldn't communicate with the NVIDIA driver",
    "no_devices": "No devices were found",
    "gpu_lost": "Unable to determine the device handle",
    "query_field_unsupported": "is not a valid field to query",
}
_ADVICE = {
    "driver_library_mismatch": "the node needs a reboot after a driver upgrade: tell the site, or use another",
    "driver_not_loaded": "the NVIDIA driver is not loaded there: run nvidia-smi on a GPU node",
    "no_devices": "no GPU is visible there: run nvidia-smi inside a job that asked for one",
    "gpu_lost": "a GPU has fallen off the bus: tell the site, or use another node",
    "query_field_unsupported": "this nvidia-smi is too old for that query: run it with no arguments",
}


@frozen
class SmiCard:
    name: str
    pci_id: str | None = None
    capability: str | None = None


@frozen
class SmiReading:
    driver: str | None
    cards: tuple[SmiCard, ...]
    fault: str | None = None
    fault_line: str | None = None

    def gpus(self, where: str) -> tuple[Gpu, ...]:
        """Each kind of GPU once, or the reason why there is none."""
        if not self.cards:
            said = f": {self.fault_line}" if self.fault_line else ""
            advice = _ADVICE.get(self.fault or "", "give the whole output of nvidia-smi on a GPU node")
            raise ProvisionError(f"nvidia-smi shows no GPU {where}{said}", advice)
        return tuple(
            identify(
                f"{card.name}={card.capability}" if card.capability else card.name, self.driver, card.pci_id
            )
            for card in dict.fromkeys(self.cards)
        )


def parse_smi(text: str) -> SmiReading:
    # Pasted output is often quoted, indented, or has its spaces turned into no-break ones.
    lines = [" ".join(line[:_LONGEST_LINE].split()).strip("> ") for line in text.splitlines()]
    text = "\n".join(lines)
    # The number after NVIDIA-SMI is the program's own, which can differ from the driver's.
    driver = re.search(rf"(?:Driver|KMD) Version\s*:\s*({_DRIVER})", text) or re.search(
        rf"(?m)(?:^|,) *({_DRIVER}) *(?:,|$)", text
    )
    cards = _table_cards(text) or _query_cards(lines) or _listed_cards(text)
    cards = [card for card in cards if not re.fullmatch(r"ERR!|Unknown Error", card.name)]  # a broken one
    reading = SmiReading(driver[1] if driver else None, tuple(cards))
    for fault, fragment in _FAULTS.items():
        if line := next((line for line in lines if fragment in line), None):
            return replace(reading, fault=fault, fault_line=line)
    return reading


def _table_cards(text: str) -> list[SmiCard]:
    # The bus id in the second cell tells a GPU's row from a MIG slice's or a process's.
    row = r"(?m)^\| \d+ (.+?) (?:On|Off|N/A|TCC|WDDM|MCDM) ?\| ?[0-9A-Fa-f]{4,8}:"
    return [SmiCard(name) for name in re.findall(row, text)]


def _query_cards(lines: list[str]) -> list[SmiCard]:
    cards = []
    for line in lines:
        cells = [cell.strip() for cell in line.split(",")]
        names = [cell for cell in cells if re.match(r"(?!GPU-|\[)[A-Z]", cell)]
        if names and any(re.fullmatch(_DRIVER, cell) for cell in cells):
            pci_id = re.search(r"\b0x(\w{4})10DE\b", line)
            capability = next((cell for cell in cells if re.fullmatch(r"\d\d?\.\d", cell)), None)
            cards.append(SmiCard(names[0], pci_id[1].lower() if pci_id else None, capability))
    return cards


def _listed_cards(text: str) -> list[SmiCard]:
    listed = re.findall(r"(?m)^GPU \d+: (.+?) \(UUID", text) or re.findall(r"(?m)^Product Name +: (.+)", text)
    return [SmiCard(name) for name in listed]

"""Saves failing cases. They run first in the next run, and `shapcheck replay` runs one alone.

A case is a JSON file, and no entry in Hypothesis's database, because it must outlive edits and
versions, and be safe to take from a stranger. shapcheck never changes or removes such a file.
"""

import hashlib
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from shapcheck import adapters
from shapcheck.cases import Case
from shapcheck.checks import CHECKS
from shapcheck.contract.codec import Format, stored_as, unchanged
from shapcheck.contract.files import write_text
from shapcheck.engine.plan import Item
from shapcheck.scenarios import SCENARIOS

# File systems allow 255 bytes, and a case adds its digest and suffix.
_NAME_BYTES = 241


@stored_as("SavedCase")
@dataclass(frozen=True, eq=False)
class SavedCase:
    """A failing case in a file.

    Attributes:
        explainer: The name by which the explainer can be imported, or None if it has none.
        scenario, check: The scenario and the check of the item that failed.
        seed: The seed from which a sampler's seeds are derived.
        case: The model and the rows.
    """

    explainer: str | None
    scenario: str
    check: str
    seed: int
    case: Case

    def command(self, path: str) -> str:
        """The command that replays it. Only `--explainer` lets that import what is not built in."""
        words = ["shapcheck", "replay", path]
        is_built_in = self.scenario in SCENARIOS and self.check in CHECKS
        if not (is_built_in and self.explainer in adapters.LABELS):
            words += ["--explainer", self.explainer or "MODULE:FUNCTION"]
        return shlex.join(words)


CASE_FORMAT = Format("case", SavedCase, depth=2, migrations=(unchanged,))


class Store:
    """A folder with one file for each failure. A digest in each name keeps them apart."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def load(self, item: Item) -> list[SavedCase]:
        """The item's cases, the smallest first."""
        folder = self._folder_of(item)
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            files = filter(Path.is_file, folder.glob("*.json")) if os.path.isdir(folder) else ()
            for path in sorted(files, key=lambda p: (p.stat().st_size, p.name)):
                listing.setdefault(path.stem.rpartition("-")[0], []).append(path)
        return [CASE_FORMAT.load(path) for path in self._listings[folder].get(_safe(item.name), [])]

    def save(self, item: Item, saved: SavedCase) -> Path:
        text = CASE_FORMAT.dumps(saved)
        path = self._folder_of(item) / f"{_safe(item.name)}-{_digest(text)}.json"
        if not os.path.exists(self._folder):
            write_text(self._folder / ".gitignore", "*\n")
        write_text(path, text)
        return path

    def _folder_of(self, item: Item) -> Path:
        return self._folder / _safe(item.unit.target.label)


def _safe(name: str) -> str:
    """A file name that cannot leave its folder."""
    plain = re.sub(r"[^\w.@+-]+", "-", name).strip(".-")
    if 0 < len(plain) <= 100 and len(plain.encode()) <= _NAME_BYTES:
        return plain
    digest = _digest(name)
    return plain[:100].encode()[: _NAME_BYTES - len(digest)].decode(errors="ignore") + digest


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]

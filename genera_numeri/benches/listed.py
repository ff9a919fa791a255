"""What a bundle's BENCH_FILES.tsv says about bench files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from genera_numeri.benches.build import Dataset, Product
from genera_numeri.benches.catalog import Bench, bench_named, bench_of_file
from genera_numeri.benches.prompts import FORMS
from genera_numeri.bundle.inventory import Entry, read_inventory
from genera_numeri.findings import Finding, InputError, error

INVENTORY = "BENCH_FILES.tsv"
_PRODUCTS = (".bin", ".txt", ".csv", ".indice.tsv", "_key.parquet")
_BLOCK = re.compile(r"_(\d{5,7})\.bin$")


@dataclass(frozen=True)
class Listing:
    root: Path
    path: Path
    entries: tuple[Entry, ...]

    @classmethod
    def find(cls, roots: Iterable[Path]) -> Listing | None:
        """That of the first of these folders to have one, at its top or under scripts/."""
        for root in roots:
            for path in (root / INVENTORY, root / "scripts" / INVENTORY):
                if os.path.isfile(path):
                    return cls(root, path, read_inventory(path).entries)
        return None

    @classmethod
    def of(cls, root: Path) -> Listing:
        if listing := cls.find([root]):
            return listing
        message = f"there is no {INVENTORY} here or under scripts/"
        remedy = "Run this in a full copy of the bundle, or name one with --bundle."
        raise InputError(error("inventory-missing", message, root.absolute(), remedy=remedy))

    def named(self, name: str) -> list[Entry]:
        return [entry for entry in self.entries if name_of(entry) == name]

    def unshipped(self) -> list[Entry]:
        """Declared so, or absent where the table has no column to declare it."""
        return [
            entry
            for entry in self.entries
            if entry.shipped is False
            or (entry.shipped is None and not os.path.exists(self.root / entry.path))
        ]

    def mismatch(self, entry: Entry, found: Product | None) -> Finding:
        return error(
            "bench-mismatch",
            f"{name_of(entry)} does not come out with the sha256 that is listed for it",
            self.path,
            entry.line,
            expected=entry.sha256,
            found=found and found.sha256,
            remedy="Check the source, its split, --form and --block. The file was not written.",
        )


def name_of(entry: Entry) -> str:
    return PurePosixPath(entry.path).name


def first_row(name: str) -> int:
    """A block is named by its first row."""
    return int(block[1]) if (block := _BLOCK.search(name)) else 0


def bench_of(entry: Entry) -> Bench | None:
    if entry.recipe and (bench := bench_named(entry.recipe)):
        return bench
    return bench_of_file(name_of(entry)) if entry.path.endswith(_PRODUCTS) else None


def candidates(dataset: Dataset, entries: Sequence[Entry]) -> Iterator[Product]:
    """The bench in each form and block size that these files could have, the usual one first."""
    bench = dataset.bench
    forms = FORMS if bench.kind == "multiple-choice" else (bench.form,)
    starts = sorted({first_row(entry.path) for entry in entries} - {0})
    for form in dict.fromkeys((bench.form, *forms)):
        for block in dict.fromkeys((bench.block, *starts[:1], 0)):
            yield from dataset.products(form, block)

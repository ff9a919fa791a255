"""`bench rebuild`: the bench files that a bundle lists but may not ship."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from genera_numeri.benches import listed
from genera_numeri.benches.build import Dataset, Product
from genera_numeri.benches.catalog import BENCHES, Bench
from genera_numeri.benches.listed import INVENTORY, Listing, name_of
from genera_numeri.benches.sources import Sources
from genera_numeri.bundle.inventory import Entry
from genera_numeri.files import write_files
from genera_numeri.findings import (
    Finding,
    did_you_mean,
    error,
    gathering,
    listing,
    note,
    raise_errors,
    warning,
)
from genera_numeri.workflows.bench_build import BuildResult, Built


def rebuild(
    out: Path, bundle: Path, *, cache: Path | None = None, preamble: Path | None = None
) -> BuildResult:
    """Make the bench files that a bundle lists but does not ship."""
    inventory = Listing.of(bundle)
    wanted: dict[Bench, list[Entry]] = {}
    others: list[Entry] = []
    for entry in inventory.unshipped():
        bench = listed.bench_of(entry)
        (wanted.setdefault(bench, []) if bench else others).append(entry)
    findings = _without_recipe(inventory, others)
    if not wanted and not others:
        findings.append(note("nothing-to-rebuild", "every listed file is shipped", inventory.path))
    files: list[Built] = []
    with TemporaryDirectory() as scratch:
        sources = Sources(cache or Path(scratch), None, cache, preamble)
        for bench, entries in wanted.items():
            with gathering(findings):
                files += _rebuild_one(Dataset.load(bench, sources), entries, inventory, out)
    return BuildResult(findings=tuple(findings), files=tuple(files))


def _without_recipe(inventory: Listing, entries: Sequence[Entry]) -> list[Finding]:
    """Model files are listed too, and are no failure. A file that claims a recipe is one."""
    findings = []
    for entry in entries:
        if entry.recipe:
            message = f"{entry.path} has the recipe {entry.recipe!r}, which is no known bench"
            remedy = did_you_mean(entry.recipe, BENCHES)
            findings.append(error("no-recipe", message, inventory.path, entry.line, remedy=remedy))
    if names := [entry.path for entry in entries if not entry.recipe]:
        message = f"not rebuilt, since they belong to no known bench: {listing(names)}"
        remedy = "If one is a bench file, name its bench in the `recipe` column."
        severity = warning if any(name.endswith(".bin") for name in names) else note
        findings.append(severity("no-recipe", message, inventory.path, remedy=remedy))
    return findings


def _rebuild_one(
    dataset: Dataset, entries: Sequence[Entry], inventory: Listing, out: Path
) -> list[Built]:
    by_hash: dict[str, Product] = {}
    by_name: dict[str, Product] = {}
    for product in listed.candidates(dataset, entries):
        by_hash[product.sha256] = product
        by_name.setdefault(product.name, product)
        if all(entry.sha256 in by_hash for entry in entries):
            break
    missing = (entry for entry in entries if entry.sha256 not in by_hash)
    raise_errors(inventory.mismatch(entry, by_name.get(name_of(entry))) for entry in missing)
    # Files of one name in two folders, such as two forms of a bench, keep their folders.
    names = [name_of(entry) for entry in entries]
    flat = len(set(names)) == len(names)
    made = {out / (name_of(e) if flat else e.path): by_hash[e.sha256] for e in entries}
    write_files({path: product.data for path, product in made.items()})
    return [Built.of(dataset.bench, path, product, INVENTORY) for path, product in made.items()]

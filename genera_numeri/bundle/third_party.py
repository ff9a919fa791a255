"""THIRD_PARTY.md, made from the inventory."""

from __future__ import annotations

import re
from collections.abc import Iterable

from genera_numeri.bundle.inventory import Entry
from genera_numeri.bundle.paths import INVENTORY

MARK = f"<!-- Written by genera-numeri seal from {INVENTORY}. -->"
"""A file without this line is the author's own, and is never replaced."""


def format_third_party(entries: Iterable[Entry], own_licence: str) -> str:
    """One section for each source and licence that is not the bundle's own."""
    groups: dict[tuple[str, str, str], list[Entry]] = {}
    for entry in sorted(entries, key=lambda entry: entry.path):
        if entry.source or entry.notice or entry.licence != own_licence or not entry.shipped:
            groups.setdefault((entry.source, entry.licence, entry.notice), []).append(entry)
    lines = [MARK, "", "# Third-party material", ""]
    rest = "Files that are not named here" if groups else "The files of this bundle"
    lines.append(
        f"{rest} are the authors' own, under {plain(own_licence)}."
        if own_licence
        else f"{rest} have no licence on record."
    )
    for (source, licence, notice), files in sorted(groups.items()):
        lines += ["", f"## {plain(source) or 'Source not recorded'}", ""]
        lines += [f"Licence: {plain(licence) or 'none declared'}", ""]
        lines += [plain(notice), ""] if notice else []
        lines += [f"- {plain(entry.path)}{_remark(entry)}" for entry in files]
    return "\n".join(lines) + "\n"


def _remark(entry: Entry) -> str:
    if entry.shipped:
        return ""
    recipe = f"; bench build {plain(entry.recipe)} rebuilds it" if entry.recipe else ""
    return f" (not shipped; sha256 {entry.sha256}{recipe})"


def plain(text: str) -> str:
    """One line that Markdown shows as it is. An underscore inside a word needs no escape."""
    return re.sub(
        r"[\\`*\[\]<>#|&~$!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split())
    )

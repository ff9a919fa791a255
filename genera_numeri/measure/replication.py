"""The replication verdict: whether a run that was made again gives the same answers."""

from __future__ import annotations

import json
from dataclasses import dataclass

import numpy as np

from genera_numeri.formats.text import read_text
from genera_numeri.records import Run
from genera_numeri.stats.changes import changed_choices
from genera_numeri.stats.interval import Interval
from genera_numeri.stats.margin import against_margin
from genera_numeri.stats.mcnemar import Discordance


@dataclass(frozen=True)
class Replication:
    verdict: str
    """identical, equivalent, inconclusive or different."""
    changed: int
    changed_what: str
    """choices, texts, or outcomes where a log says only right or wrong."""
    lost: int
    gained: int
    interval: Interval
    """Tango's, of measured − original, in points."""
    questions_needed: int | None


def replication(
    original: Run, measured: Run, metric: str, *, generated: bool, margin: float, max_changed: float
) -> Replication:
    """The runs pair, and `metric` is right or wrong in both. `max_changed` is a percentage."""
    before, after = (run.metrics[metric].columns[:, 0] for run in (original, measured))
    discordance = Discordance.between(after, before)
    changed, what = discordance.lost + discordance.gained, "outcomes"
    if original.chosen is not None and measured.chosen is not None:
        changed, what = max(changed, changed_choices(original.chosen, measured.chosen)), "choices"
    elif generated and (old := _texts(original)) and (new := _texts(measured)):
        differing = np.array([a != b for a, b in zip(old, new, strict=True)]) | (before != after)
        changed, what = int(differing.sum()), "texts"
    by_margin = against_margin(discordance, margin)
    verdict: str = by_margin.word
    # Two generated answers can both be wrong and have nothing in common.
    if not changed and (what == "texts" or not generated):
        verdict = "identical"
    elif not generated and 100 * changed > max_changed * len(original):
        verdict = "different"
    needed = by_margin.questions_needed if verdict == "inconclusive" else None
    lost, gained = discordance.lost, discordance.gained
    return Replication(verdict, changed, what, lost, gained, by_margin.interval, needed)


def _texts(run: Run) -> list[object] | None:
    """What the model generated for each question, where each is a line of lm-eval's samples."""
    places = [run.place(row) for row in range(len(run))]
    lines = {path: dict(read_text(path).lines()) for path in {path for path, _ in places}}
    try:
        return [json.loads(lines[path][line])["resps"] for path, line in places]
    except (ValueError, KeyError, TypeError):
        return None

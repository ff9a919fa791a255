"""Served speed: the same few completions, with and without a draft."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from genera_numeri import limits
from genera_numeri.findings import InputError, error
from genera_numeri.formats.text import read_text
from genera_numeri.measure.job import Job, Workload
from genera_numeri.measure.server import Server

NEW_TOKENS = 128
PROMPTS = (
    "The water cycle has four main stages. The first of them is",
    "Here is a Python function that merges two sorted lists, with comments:",
    "Once upon a time, a lighthouse keeper found a letter that said",
    "To bake a loaf of bread at home, follow these steps. First,",
    "A train covers 120 km in 90 minutes. To find its speed, we",
)
"""For a bench that brings none. Changing them would change what a study measures."""


def prompts(workload: Workload) -> list[str]:
    """One for each line of the input that is not blank."""
    if not workload.inputs:
        return list(PROMPTS)
    text = read_text(workload.inputs[0], limits.CONFIG_BYTES)
    if not (lines := text.lines()):
        remedy = "Write one prompt on each line."
        raise InputError(error("prompts-empty", "there is no prompt", text.path, remedy=remedy))
    return [line for _, line in lines]


def complete(job: Job, server: Server, folder: Path, advance: Callable[[int], None]) -> None:
    """Keep each response as the server sent it."""
    folder.mkdir(parents=True)
    texts = prompts(job.workload)
    greedy = {"n_predict": int(job.settings["n_predict"]), "temperature": 0, "cache_prompt": False}
    # The first request pays for shaders and caches, and is no measure of speed.
    server.ask("/completion", {**greedy, "prompt": texts[0], "n_predict": 8})
    for number, prompt in enumerate(texts):
        response = server.ask("/completion", {**greedy, "prompt": prompt})
        (folder / f"response_{number:0{len(str(len(texts) - 1))}}.json").write_bytes(response)
        advance(number + 1)

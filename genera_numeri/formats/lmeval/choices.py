"""The gold answer, the choice and the log-likelihoods of a multiple-choice task."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from genera_numeri.findings import InputError, counted, error
from genera_numeri.formats.lmeval.table import Table
from genera_numeri.records import Integers, Run

MOST_CELLS = 50_000_000
"""Questions times the options of the widest one. A larger table of log-likelihoods is left out."""


def with_choices(run: Run, table: Table, rows: Integers) -> Run:
    """A task may score as it likes, so these columns are kept only if they give its own `acc`."""
    if len(table.options) != len(table):
        return run
    options = np.asarray(table.options, dtype=np.int64)
    starts, options = (np.cumsum(options) - options)[rows], options[rows]
    if "acc_mutual_info" in table.scores:
        options //= 2  # The second half are the same options without the question.
    if len(rows) * options.max() > MOST_CELLS:
        return run
    logprobs = np.full((len(rows), options.max()), -np.inf)
    for option in range(options.max()):
        has = options > option
        logprobs[has, option] = np.asarray(table.likelihoods)[starts[has] + option]
    if len(undefined := np.flatnonzero(np.isnan(logprobs).any(axis=1))):
        message = (
            f"a log-likelihood is NaN in {counted(len(undefined), 'question')}, "
            "and the harness took it for the model's choice"
        )
        remedy = "Check the model and its precision, and run the task again."
        raise InputError(error("score-nan", message, *run.place(undefined[0]), remedy=remedy))
    if (acc := run.metrics.get("acc")) is None or not acc.binary:
        return run
    right, chosen = acc.columns[:, 0], logprobs.argmax(axis=1)
    gold = np.asarray(table.targets, dtype=np.int64)[rows]
    if (gold < 0).all() and (options == 2).all():
        # Winogrande's target is the ending that both options share.
        gold = np.where(right, chosen, 1 - chosen)
    if (gold < 0).any() or ((gold == chosen) != right).any():
        return run
    return replace(run, gold=gold, chosen=chosen, logprobs=logprobs)

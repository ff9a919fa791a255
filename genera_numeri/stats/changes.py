"""How far two runs' answers differ, whether or not their accuracy does."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from genera_numeri.records import Floats, Integers


def changed_choices(a_chosen: Integers, b_chosen: Integers) -> int:
    """On how many questions the two runs chose different options, right or wrong."""
    if len(a_chosen) != len(b_chosen):
        raise ValueError(f"{len(a_chosen)} choices against {len(b_chosen)}")
    return int(np.count_nonzero(np.not_equal(a_chosen, b_chosen)))


def mean_kl(reference_logprobs: Floats, other_logprobs: Floats) -> float:
    """The mean over questions of KL(reference ‖ other) in nats, by a softmax over the options.

    −inf marks a missing score, not a probability of 0, so such an option is left out on both
    sides. A question left with one option or none counts as 0; it stays in the mean.
    """
    if len(reference_logprobs) != len(other_logprobs):
        raise ValueError(f"{len(reference_logprobs)} questions against {len(other_logprobs)}")
    width = min(reference_logprobs.shape[1], other_logprobs.shape[1])
    # Options first: NumPy reduces a few long rows much faster than many short ones.
    reference, other = (x[:, :width].T.copy() for x in (reference_logprobs, other_logprobs))
    scored = np.isfinite(reference) & np.isfinite(other)
    log_p, log_q = _log_softmax(reference, scored), _log_softmax(other, scored)
    divergences = (np.exp(log_p) * (log_p - log_q)).sum(axis=0)
    return float(np.maximum(divergences, 0.0).mean())


def _log_softmax(scores: Floats, scored: NDArray[np.bool_]) -> Floats:
    """Down each column, with 0 in place of the options that are left out."""
    masked = np.where(scored, scores, -np.inf)
    with np.errstate(invalid="ignore"):
        shifted = masked - masked.max(axis=0, initial=-np.inf)
        return np.where(scored, shifted - np.log(np.exp(shifted).sum(axis=0)), 0.0)

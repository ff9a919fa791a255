import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU

from genera_numeri.records import Metric
from genera_numeri.stats.aggregations import AGGREGATIONS, score

sentences = st.lists(st.sampled_from("abc"), max_size=9).map(" ".join)


@given(st.lists(st.tuples(sentences, sentences.filter(bool)), min_size=1, max_size=4))
def test_bleu_equals_sacrebleu(corpus):
    bleu = BLEU()
    each = [bleu.corpus_score([hypothesis], [[reference]]) for hypothesis, reference in corpus]
    columns = np.array([[s.sys_len, s.ref_len, *s.counts, *s.totals] for s in each])
    hypotheses, references = zip(*corpus, strict=True)
    expected = bleu.corpus_score(hypotheses, [references]).score
    assert score(Metric(columns, "bleu", "")) == pytest.approx(expected, abs=1e-12)
    assert AGGREGATIONS["bleu"](columns, 1) == pytest.approx([s.score for s in each], abs=1e-12)


def test_a_uniform_choice_among_eight():
    counts = np.array([3, 10, 7])
    columns = np.column_stack([counts * math.log(1 / 8), counts])
    assert score(Metric(columns, "perplexity", "")) == pytest.approx(8)
    assert score(Metric(columns, "bits_per_byte", "")) == pytest.approx(3)

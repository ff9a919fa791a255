import numpy as np
import pytest
from scipy import special, stats

from genera_numeri.stats.changes import changed_choices, mean_kl


def test_changed_choices():
    assert changed_choices(np.array([0, 1, 2, 3]), np.array([0, 2, 2, 0])) == 2
    with pytest.raises(ValueError, match="1 choices against 2"):
        changed_choices(np.array([0]), np.array([0, 1]))


def test_kl_equals_scipy():
    p, q = np.random.default_rng(0).normal(-900, 3, (2, 50, 4))
    expected = stats.entropy(special.softmax(p, axis=1), special.softmax(q, axis=1), axis=1)
    assert mean_kl(p, q) == pytest.approx(expected.mean(), rel=1e-12)
    assert mean_kl(p, p) == 0


@pytest.mark.filterwarnings("error")
def test_an_option_without_a_score_is_left_out_on_both_sides():
    gone = -np.inf
    p = np.array([[-1, -2, -3], [gone, gone, gone], [-1, gone, gone]])
    q = np.array([[-2, -1, gone], [gone, gone, gone], [-4, -1, gone]])
    first = stats.entropy(special.softmax([-1, -2]), special.softmax([-2, -1]))
    assert mean_kl(p, q) == pytest.approx(first / 3)

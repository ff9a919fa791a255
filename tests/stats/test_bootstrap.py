import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genera_numeri.findings import UsageError
from genera_numeri.stats import lanes
from genera_numeri.stats.bootstrap import IndexStream, Resampling, resampled_sums, stream_drift


def by_definition(columns, resampling):
    rng, n = np.random.default_rng(resampling.seed + resampling.k), len(columns[0])
    draws = (rng.integers(0, n, n) for _ in range(resampling.resamples))
    return np.array([[column[drawn].sum() for column in columns] for drawn in draws])


@given(st.integers(1, 1100), st.integers(1, 70), st.integers(0, 9), st.sampled_from([0.5, 0.99, 1]))
def test_sums_follow_the_definition(n, outcomes, counts, share):
    rng = np.random.default_rng(n)
    columns = [*(rng.random((outcomes, n)) < share), *rng.integers(-5, 900, (counts, n))]
    columns = [columns[place] for place in rng.permutation(len(columns))]
    resampling = Resampling(5, seed=n, k=counts)
    assert (resampled_sums(columns, resampling) == by_definition(columns, resampling)).all()


# Of the last two, NumPy skips one word in 1,400 and almost every second word.
@pytest.mark.parametrize("n", [1, 2, 4096, 14_042, 3_000_017, 2**31 + 1])
def test_draws_are_those_of_numpy_however_they_are_divided(n):
    found, draws = np.empty(20_000, np.int64), IndexStream(7, n)
    for part in np.split(found, [1, 2, 5, 5, 1006, 9001]):
        draws.fill(part)
    assert (found == np.random.default_rng(7).integers(0, n, len(found))).all()


@pytest.mark.parametrize("width", [3, 8, 10, 12, 20, 32])
def test_no_lane_overflows_past_65535_questions(width):
    n = 140_001
    columns = [np.ones(n, bool), *(np.random.default_rng(0).random((width - 1, n)) < 0.98)]
    sums = resampled_sums(columns, Resampling(3))
    assert (sums[:, 0] == n).all()
    assert (sums == by_definition(columns, Resampling(3))).all()


@pytest.mark.parametrize("largest", [2, 3, 51, 63, 64, 255])
@pytest.mark.parametrize("n", [1, 541, 70_001])
def test_no_lane_overflows_with_counts(n, largest):
    rng = np.random.default_rng(n)
    columns = [np.full(n, float(largest)), *rng.integers(largest - 1, largest + 1, (10, n))]
    columns += [rng.random(n) < 0.5, rng.integers(0, 5, n) / 2]
    assert (resampled_sums(columns, Resampling(3)) == by_definition(columns, Resampling(3))).all()


def test_equal_columns_keep_their_places():
    a, b = np.random.default_rng(2).random((2, 300)) < 0.5
    columns = [a, b, a.copy(), b.astype(float), a]
    assert (resampled_sums(columns, Resampling(9)) == by_definition(columns, Resampling(9))).all()


@pytest.mark.parametrize("n", [3, 57, 1001, 20_001])
def test_threads_chunks_and_neighbours_change_no_bit(n):
    rng = np.random.default_rng(1)
    columns = [*rng.normal(size=(5, n)), *(rng.random((9, n)) < 0.5)]
    resampling = Resampling(41)
    expected = resampled_sums(columns, resampling)
    assert expected == pytest.approx(by_definition(columns, resampling), abs=1e-10)
    for threads, chunk in [(1, 1), (4, 1), (3, 7 * n), (2, 10**9)]:
        found = resampled_sums(columns, resampling, threads=threads, chunk_indices=chunk)
        assert found.tobytes() == expected.tobytes()
    for place in (1, 4, 13):
        assert (resampled_sums([columns[place]], resampling)[:, 0] == expected[:, place]).all()


def test_a_failure_on_any_thread_is_raised_not_returned_as_sums(monkeypatch):
    real, calls = lanes.OutcomeTable.sums, iter(range(1000))

    def failing_once(*arguments):
        if next(calls) == 20:
            raise MemoryError
        return real(*arguments)

    monkeypatch.setattr(lanes.OutcomeTable, "sums", failing_once)
    with pytest.raises(MemoryError):
        resampled_sums([np.ones(5000, bool)], Resampling(99), threads=4, chunk_indices=1)


def test_signature():
    assert Resampling(k=2).signature() == (
        "bootstrap:paired|interval:percentile-95|resamples:10000|seed:20261104"
        "|generator:numpy-PCG64"
    )
    assert Resampling().signature(clustered=True).startswith("bootstrap:paired-cluster|")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"resamples": 0}, "cannot draw 0 resamples. Ask for 1 to 1,000,000."),
        ({"resamples": 1_000_001}, "cannot draw 1,000,001 resamples. Ask for 1 to 1,000,000."),
        ({"seed": -1}, "the seed -1 is negative. Use a seed of 0 or more."),
    ],
)
def test_impossible_settings(settings, message):
    with pytest.raises(UsageError) as raised:
        Resampling(**settings)
    assert str(raised.value) == message


def test_a_changed_stream_is_reported(monkeypatch):
    assert stream_drift() is None
    monkeypatch.setattr(np.random, "default_rng", lambda s: np.random.Generator(np.random.SFC64(s)))
    drift = stream_drift()
    assert (drift.code, drift.expected) == ("random-stream-drift", "[10413, 9534, 3030, 6027]")

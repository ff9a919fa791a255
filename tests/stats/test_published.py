"""Published figures, from their counts. The per-question outcomes are SYNTHETIC."""

import csv
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

from genera_numeri.records import Metric
from genera_numeri.stats.bootstrap import Resampling
from genera_numeri.stats.estimate import estimate
from genera_numeri.stats.mcnemar import Discordance, mcnemar
from genera_numeri.stats.paired import compare_pairs

N = 14_042


def table(name):
    with (Path(__file__).parent.parent / "data/published" / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


MODELS = {row["model"]: row for row in table("mmlu_models.tsv")}
PAIRS = table("mmlu_pairs.tsv")


def assert_prints_as(value, printed):
    if printed.startswith("<"):
        assert 0 < value < float(printed[1:])
    else:
        half_digit = 10.0 ** Decimal(printed).as_tuple().exponent / 2
        assert value == pytest.approx(float(printed), abs=half_digit, rel=1e-13)


@pytest.fixture(scope="module")
def synthetic():
    """The pairs form a tree from the teacher, so one set of outcomes can meet all their counts."""
    rng = np.random.default_rng(0)
    right = {"teacher": rng.permutation(N) < int(MODELS["teacher"]["right_of_14042"])}
    for row in PAIRS:
        known, new = ("first", "second") if row["first"] in right else ("second", "first")
        base = right[row[known]]
        outcomes = right[row[new]] = base.copy()
        outcomes[rng.choice(np.flatnonzero(base), int(row[f"only_{known}"]), False)] = False
        outcomes[rng.choice(np.flatnonzero(~base), int(row[f"only_{new}"]), False)] = True
    return {model: Metric.of_outcomes(outcomes) for model, outcomes in right.items()}


@pytest.fixture(scope="module")
def compared(synthetic):
    pairs = [(row["first"], row["second"]) for row in PAIRS] + [(m, "teacher") for m in MODELS]
    return compare_pairs(synthetic, pairs, Resampling())


@pytest.mark.parametrize("row", table("mcnemar.tsv"), ids=lambda row: row["comparison"])
def test_mcnemar(row):
    p = mcnemar(int(row["only_first"]), int(row["only_second"]))
    assert_prints_as(p.value, row["published_p"])


@pytest.mark.parametrize("model", MODELS)
def test_models(model, synthetic, compared):
    found, row = estimate(synthetic[model]), MODELS[model]
    assert (found.right, found.n) == (int(row["right_of_14042"]), N)
    assert_prints_as(found.value, row["accuracy"])
    assert_prints_as(100 * compared[model, "teacher"].ratio, row["percent_of_teacher"])


@pytest.mark.parametrize("row", PAIRS, ids=lambda row: f"{row['first']}-{row['second']}")
def test_pairs(row, compared):
    found = compared[row["first"], row["second"]]
    assert found.discordance == Discordance(int(row["only_second"]), int(row["only_first"]), N)
    assert_prints_as(found.discordance.p.value, row["p"])
    if row["difference"]:
        assert_prints_as(found.diff, row["difference"])
    if row["low"]:
        assert found.diff_interval.low == pytest.approx(float(row["low"]), abs=0.06)
        assert found.diff_interval.high == pytest.approx(float(row["high"]), abs=0.06)

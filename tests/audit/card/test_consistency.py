"""The cards here are synthetic, except those read in place from the shared folder."""

import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, chi2

from genera_numeri.audit.card.consistency import check_consistency
from genera_numeri.audit.card.document import Card
from genera_numeri.audit.card.markers import find_markers


def table(*rows):
    rule = "|".join(["---"] * (rows[0].count("|") + 1))
    return "".join(f"| {row} |\n" for row in (rows[0], rule, *rows[1:]))


def check(text):
    return check_consistency(Card(Path("card.md"), text))


P = binomtest(12, 43).pvalue
HTML = (
    "<table>\n<tr><th>Set</th><th>Task</th><th>Big</th><th>Small</th><th>Recovery (%)</th></tr>\n"
    '<tr><td rowspan="2"><b>v1</b></td><td>a</td><td>80.0</td><td>60.0</td><td>75.0</td></tr>\n'
    "<tr><td>b</td><td>50.0</td><td>45.0</td><td>@</td></tr>\n</table>"
)
# A rule, a card with @ for one number, a right value and a wrong one.
CASES = [
    ("perplexity", table("M | Test loss | Test PPL", "a | 2.000 | @"), "7.39", "7.41"),
    ("perplexity", table("M | Loss | PPL", "a | 2.0 | @"), "7.75", "7.80"),
    ("perplexity", table("M | Loss | PPL", "a | `2.000` ± 0.1 | **@** 🎯"), "7.39", "7.93"),
    ("perplexity", table("M | Loss | PPL", "a | 2,000 | @"), "7,39", "7,93"),
    ("perplexity", table("M | Loss (bits) | PPL", "a | 3.00 | @"), "8.00", "20.09"),
    ("perplexity", table("M | Train loss | Val loss | PPL", "a | 1.00 | 2.00 | @"), "7.39", "2.72"),
    ("perplexity", table("Metric | Value", "eval_loss | 2.000", "Perplexity | @"), "7.39", "7.93"),
    ("perplexity", "- Loss: 2.0000\n- **Perplexity**: @\n", "7.389", "7.398"),
    ("perplexity", "It has a loss of 2.000 (perplexity @).", "7.39", "7.93"),
    ("perplexity", "| M | Loss | PPL |\n|-|-|-|\na |\n2.000 | @ |\n", "7.39", "7.93"),
    ("percentage", table("T | BF16 | Q4 | Recovery", "a | 80.0 | 60.0 | @%"), "75.0", "133.3"),
    ("percentage", table("T | BF16 | Q4 | Recovery", "WER | 6.00 | 8.00 | @%"), "75.0", "85.0"),
    (
        "percentage",
        table(
            "M | GB | Acc | % of teacher",
            "teacher | 9 | 80.0 | 100",
            "a | 5 | 60.0 | 75.0",
            "b | 3 | 40.0 | @",
        ),
        "50.0",
        "50.5",
    ),
    (
        "percentage",
        table("M | Acc | % of teacher", "teacher | 80.0 | –", "a | 60.0 | @"),
        "75.0",
        "57.0",
    ),
    (
        "percentage",
        table(
            "T | A | B | Recovery",
            "a | 80.0 | 80.0 | 100.0%",
            "b | 20.0 | 10.0 | 50.0%",
            "Average | 50.0 | 45.0 | @%",
        ),
        "75.0",
        "80.0",
    ),
    (
        "percentage",
        table("M | PPL", "f | 5.000", "a | 5.050 (+1.0%)", "b | 5.100 (+2.0%)", "c | 5.500 (+@%)"),
        "10.0",
        "11.0",
    ),
    ("percentage", HTML, "90.0", "99.0"),
    ("percentage", "It solves 41 of 50 tasks (@%).", "82", "84"),
    ("p-value", table("M | lost | gained | p", "a | 31 | 12 | @"), f"{P:.4f}", "0.054"),
    ("p-value", table("M | b / c | McNemar p", "a | 31 / 12 | @"), "< 0.01", "< 0.001"),
    ("p-value", table("M | b | c | p", "a | 31 | 12 | @"), f"{chi2.sf(19**2 / 43, 1):.5f}", "0.5"),
    ("p-value", table("M | lost | gained | p", "a | 2,000 | 0 | @"), "1.74e-602", "1.74e-600"),
    ("p-value", table("M | lost | gained | p", "a | 40 | 0 | @"), "1.8 × 10⁻¹²", "1.8 × 10⁻¹¹"),
    ("p-value", "It lost 31 and gained 12 (exact p = @).", f"{P:.4f}", "0.0038"),
    ("size", table("File | Bytes | GiB", "a | 4,920,734,016 | @"), "4.58", "4.92"),
    ("size", table("File | Size | Size (bytes)", "a | @ GB | 4920734016"), "4.92", "4.29"),
    ("size", "The file has @ GiB (4,920,734,016 bytes).", "4.58", "4.92"),
    ("parameters", table("M | total params | active params", "a | 1,234 | @"), "1,234", "1,235"),
    ("parameters", table("M | #Params (B) | #Activated Params", "a | 1.3 | @M"), "400", "1400"),
    ("parameters", table("Set | A", "Active params | @B", "Params | 30B"), "3", "33"),
    ("parameters", "It has 30B total parameters, of which @B are active.", "3", "33"),
]


@pytest.mark.parametrize(("rule", "text", "right", "wrong"), CASES, ids=range(len(CASES)))
def test_a_right_number_passes_and_a_wrong_one_is_named(rule, text, right, wrong):
    good, bad = check(text.replace("@", right)), check(text.replace("@", wrong))
    assert (good.findings, [c.rule for c in good.checked]) == ([], [rule])
    [finding] = bad.findings
    assert (finding.severity, finding.code) == ("error", f"card-{rule}")
    assert finding.line == text[: text.index("@")].count("\n") + 1
    assert wrong.split()[0] in finding.found


@pytest.mark.parametrize(
    "text",
    [
        "```\n" + table("M | Loss | PPL", "a | 2.0 | 99") + "```\n",
        "<!--\n" + table("M | Loss | PPL", "a | 2.0 | 99") + "-->\n",
        table("M | Train loss | Test PPL", "a | 2.0 | 99"),
        table("M | Loss | ΔPPL", "a | 2.0 | 0.1"),
        table("M | Loss | PPL", "a | 2.00 | ~7"),
        table("M | Active experts | Total params", "a | 8 | 7B"),
        table("M | Bytes | RAM (GiB)", "a | 4,920,734,016 | 7.1"),
        table("M | lost | gained | Holm p", "a | 31 | 12 | 0.9"),
        table("M | Acc | % of teacher", "teacher | 80.0 | 100"),
        table("M | Bits | Acc | % of FP16", "a | 4 | 60.0 | 75.0"),
    ],
    ids=range(10),
)
def test_unrelated_numbers_are_neither_faulted_nor_counted(text):
    result = check(text)
    assert (result.findings, result.checked) == ([], [])


def test_a_column_that_fits_no_reading_is_a_warning_and_is_not_counted():
    result = check(table("M | Val loss | PPL", "a | 1.50 | 7.07", "b | 1.40 | 5.51"))
    assert [(f.severity, f.code) for f in result.findings] == [("warning", "card-unexplained")]
    assert not result.checked


@given(st.floats(0.01, 12), st.integers(0, 17), st.integers(0, 6))
def test_honest_rounding_never_fails(loss, loss_digits, digits):
    row = f"a | {loss:.{loss_digits}f} | {math.exp(loss):,.{digits}f}"
    result = check(table("M | Loss | PPL", row))
    assert (result.findings, len(result.checked)) == ([], 1)


PIECES = [
    "0",
    "0/0",
    "0 / 0 (0%)",
    "-1",
    "1e99999",
    "1e-99999",
    "9" * 30,
    "<0",
    "1,2.3",
    "5%",
    "",
    "`",
    "3B",
    "2 GiB",
    "<!--gn",
    "-->",
    "<!--/gn-->",
    "<table><td>",
    "</table>",
    "\r",
]
HEADS = ["loss", "ppl", "p", "lost", "gained", "bytes", "GiB", "params", "active params", "% of a"]


@given(st.permutations(HEADS), st.lists(st.sampled_from(PIECES), min_size=20, max_size=20))
def test_no_card_breaks_the_readers(heads, cells):
    card = Card(Path("c.md"), table(*map(" | ".join, (heads, cells[:10], cells[10:]))))
    findings = list(check_consistency(card).findings)
    markers = find_markers(card, findings)
    assert all(finding.line and finding.remedy for finding in findings)
    assert all(marker.start <= marker.end for marker in markers)


@pytest.mark.parametrize(
    ("number", "rules"), [(1, ["parameters"]), (2, ["parameters", "perplexity"])]
)
def test_the_two_moe_cards_pass(cli, shared, number, rules):
    outcome = cli("card", "check", shared / f"spec/moe-card-{number}.txt", "--json")
    assert (outcome.code, outcome.json["findings"]) == (0, [])
    assert [(c["rule"], c["numbers"]) for c in outcome.json["checked"]] == [(r, 5) for r in rules]


def test_swapped_digits_in_the_second_card_are_named(cli, shared, tmp_path, monkeypatch):
    text = (shared / "spec/moe-card-2.txt").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    Path("card.md").write_text(text.replace("5.29", "5.92"), encoding="utf-8")
    outcome = cli("card", "check", "card.md")
    line = text[: text.index("5.29")].count("\n") + 1
    assert (outcome.code, outcome.err) == (
        1,
        f"error: card.md:{line}: column 'Test perplexity' of row 'MoE 1-of-4' does not follow "
        "from a loss of 1.6662 (expected 5.29, found 5.92). Correct whichever of these numbers "
        "is wrong. [card-perplexity]\n",
    )

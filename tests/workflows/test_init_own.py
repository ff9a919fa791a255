"""Drafts of an author's own JSON and CSV results."""

import json

import pytest

from genera_numeri.workflows.init import init
from tests import studies

SCORES = {"fp16": (0.61, 5.5), "awq": (0.59, 5.75)}


def nested(acc, ppl):
    subjects = {f"subject{number}": {"acc": 0.1} for number in range(12)}
    return {"mmlu": {"acc": acc, "acc_stderr": 0.01, "by": subjects}, "ppl": ppl, "seconds": 3}


def rows(form):
    return "".join(form.format(model, *own) for model, own in SCORES.items())


LAYOUTS = {
    "a file for each model": {f"r/{m}.json": json.dumps(nested(*s)) for m, s in SCORES.items()},
    "a key for each model": {"r.json": json.dumps({m: nested(*s) for m, s in SCORES.items()})},
    "a row for each model": {"r.csv": "model,mmlu_acc,ppl,size\n" + rows("{},{},{},14\n")},
    "a row for each score": {
        "r.tsv": "run\tmetric\tvalue\n" + rows("{0}\tmmlu acc\t{1}\n{0}\tppl\t{2}\n")
    },
    "lines": {"r.jsonl": rows('{{"method": "{}", "mmlu": {{"acc": {}}}, "ppl": {}}}\n')},
    "a file for each score": {
        f"{model}/{name}.json": json.dumps({field: value})
        for model, (acc, ppl) in SCORES.items()
        for name, field, value in (("mmlu", "acc", acc), ("piqa", "acc", 0.7), ("x", "ppl", ppl))
    },
}


def drafted(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return init(folder), studies.ledger(folder)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_scores_are_found(tmp_path, layout):
    draft, ledger = drafted(tmp_path, LAYOUTS[layout])
    assert {bench.name for bench in draft.plan.active} - {"piqa_acc"} == {"mmlu_acc", "ppl"}
    assert (draft.plan.models, draft.plan.reference) == (["awq", "fp16"], "fp16")
    assert [finding.code for finding in draft.findings] == ["guessed"]
    plain = [number for number in ledger.numbers.values() if not number.address.versus]
    found = {(str(n.address.scope), n.address.model): n.value for n in plain}
    assert {m: (found["mmlu_acc", m], found["ppl", m]) for m in SCORES} == SCORES
    assert (tmp_path / "numbers.toml").read_text().count("higher_is_better = false") == 1


def test_a_model_without_a_score_is_left_out_of_that_bench(tmp_path):
    table = "model,mmlu,gsm8k\norg/base,61,40\norg/awq,60,N/A\norg/rtn,59,38\n"
    _, ledger = drafted(tmp_path, {"r.csv": table})
    assert (ledger["gsm8k.org_rtn.gsm8k"].value, ledger["mmlu.org_awq.mmlu"].value) == (38, 60)
    assert "gsm8k.org_awq.gsm8k" not in ledger


@pytest.mark.parametrize(("again", "patterns"), [("", 1), ("a8,N/A,5\n", 0)])
def test_tables_of_different_models_share_a_pattern(tmp_path, again, patterns):
    rows = {"a": "a8,61,7\na4,60,8\n", "b": f"b8,71,5\nb4,69,6\n{again}"}
    files = {f"r_{name}.csv": f"model,mmlu,ppl\n{text}" for name, text in rows.items()}
    _, ledger = drafted(tmp_path, files)
    mmlu = (tmp_path / "numbers.toml").read_text().partition("[benches.ppl]")[0]
    assert mmlu.count('logs = "r_*.csv"') == patterns
    assert [ledger[f"mmlu.{m}.mmlu"].value for m in ("a8", "a4", "b8", "b4")] == [61, 60, 71, 69]


def test_seeds_make_a_grid(tmp_path):
    scores = {"fp16": 70, "awq_seed0": 60, "awq_seed1": 62, "awq_seed2": 67}
    _, ledger = drafted(tmp_path, {f"r/{m}.json": f'{{"acc": {s}}}' for m, s in scores.items()})
    assert ledger["acc.awq.vs.fp16.acc.diff"].value == pytest.approx(-7)


@pytest.mark.parametrize(
    ("table", "advice"),
    [("nr,score\n1,1\n2,1\n", '{ id = "NAME"'), ("nr,ok\n1,1\n2,0\n", '{ score = "FIELD" }')],
)
def test_what_cannot_be_guessed_gets_the_lines_to_write(tmp_path, cli, table, advice):
    (tmp_path / "a.csv").write_text(table)
    outcome = cli("init", tmp_path)
    assert (outcome.code, advice in outcome.err) == (1, True)
    assert not (tmp_path / "numbers.toml").exists()

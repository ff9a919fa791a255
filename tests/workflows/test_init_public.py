"""`init`, `seal` and `verify` on other people's folders, against the figures of their README."""

import json
import shutil

import pytest

from genera_numeri.workflows.init import init
from tests import studies


@pytest.fixture
def verified(shared, tmp_path, cli):
    """The values of a copy that was drafted, sealed and verified, and its table of scores."""

    def run(name, *options, edit=None):
        folder = shutil.copytree(
            shared / "data" / name, tmp_path / "copy", copy_function=shutil.copyfile
        )
        folder.chmod(0o755)
        assert cli("init", folder, *options).code == 0
        studies.edit(folder / "numbers.toml", "resamples = 10000", "resamples = 50")
        if edit:
            studies.edit(folder / "numbers.toml", *edit)
        assert [cli(command, folder).code for command in ("seal", "verify")] == [0, 0]
        numbers = json.loads((folder / "out/numbers.json").read_text())["numbers"]
        table = (folder / "out/tables/scores.tsv").read_text().splitlines()
        header, *rows = (line.split("\t") for line in table)
        scores = {row[0]: dict(zip(header, row, strict=False)) for row in rows}
        return {key: number["value"] for key, number in numbers.items()}, scores

    return run


def test_glm_pruning(verified):
    values, scores = verified("public/perplexity/glm-pruning", "--reference", "reap50q2k")
    models = ("parent", "reap50", "mix108", "reap50q2k", "code108")
    for bench, n, rights in (
        ("mmlu-test", 13943, (6541, 5589, 5163, 5030, 4761)),
        ("arc-challenge-validation", 299, (182, 142, 133, 125, 90)),
        ("truthful-qa-validation", 817, (320, 258, 269, 241, 213)),
    ):
        assert [scores[m][bench] for m in models] == [f"{100 * right / n:.2f}" for right in rights]
    pair = "arc-challenge-validation.mix108.vs.reap50q2k"
    assert (values[f"{pair}.gained"], values[f"{pair}.lost"]) == (47, 39)
    assert values[f"{pair}.p"] == pytest.approx(0.450548, abs=1e-6)


def test_fold(verified):
    values, scores = verified("public/perplexity/fold", "--reference", "mk-r2")
    models = ("mk-folded", "e53", "e60-Q3", "mk-r2")
    assert [scores[m]["hswag"] for m in models] == [f"{n / 4:.2f}" for n in (197, 211, 237, 309)]
    pair = "wino.mk-folded.vs.mk-r2"
    assert (values[f"{pair}.gained"], values[f"{pair}.lost"]) == (132, 294)
    assert values[f"{pair}.p"] == pytest.approx(2.85989e-15, rel=1e-5, abs=0)
    cut = ("arc.bf-folded", "hswag.bf-folded", "wino.bf-folded", "arc.bf-rival", "mmlu.e60-Q3")
    assert not [run for run in cut if f"{run}.acc" in values]
    assert values["mmlu.n"] == 2000 and "mmlu.e53.acc" in values


def test_fold_with_a_reference_that_has_only_a_perplexity(verified):
    values, _ = verified("public/perplexity/fold", edit=('"mk-r2"  # guess', '"baseline"  #'))
    assert "ppl.e50.vs.baseline.ppl.ratio" in values


def test_qwen3_humaneval(verified):
    values, _ = verified("public/lm-eval/qwen3-gptq-humaneval")
    names = ("bf16-base", "8bit-wikitext2", "4bit-wikitext2", "3bit-wikitext2")
    keys = [f"humaneval_instruct.Qwen__Qwen3-1.7B-{name}" for name in names]
    assert [values[f"{key}.right"] for key in keys] == [110, 109, 72, 0]
    assert values[f"{keys[3]}.vs.Qwen__Qwen3-1.7B-bf16-base.lost"] == 110


@pytest.mark.parametrize(
    ("name", "bench", "models"),
    [
        ("lm-eval/harness-0.3-results", "gsm8k_8shot", ["llama-13B", "llama-7B"]),
        ("lm-eval/matrixking-0.4.0-array", "hellaswag", ["gpt2"]),
        ("perplexity/turboquant", "kld_moe", ["q4_0", "q8_0", "turbo3"]),
        ("server/hogeheer", "llama-server", ["np1", "np16", "np4"]),
    ],
)
def test_other_layouts(shared, tmp_path, name, bench, models):
    plan = init(shared / "data/public" / name, out=tmp_path).plan
    assert {one.name: sorted(one.entries) for one in plan.active}[bench] == models


def test_a_speed_table_of_two_models(shared, tmp_path):
    shutil.copyfile(
        shared / "data/measured/engine-outputs/bench_conda_json.out", tmp_path / "a.log"
    )
    result = init(tmp_path)
    assert (result.plan.models, list(result.plan.tables)) == (
        ["smol135M-Q2_K", "smol135M-Q8_0"],
        ["speeds", "builds"],
    )

"""The figures that SciPy gives for the SmolLM2 logs, read from the table that publishes them."""

import re

import pytest

from genera_numeri.study.compute import compute
from genera_numeri.study.study import open_study
from tests.studies import errors

CONFIG = """\
format = 1
reference = "Q8_0"
models = { Q8_0 = {}, Q4_K_M = {}, Q2_K = {}, TQ1_0 = {}, Q8_0-stock = {} }
[benches.mmluval]
logs = "{bench_root}/{model}/mmluval_*.log"
key = "{forge_root}/mmluval_key.parquet"
pending = ["Q8_0-stock"]
[benches.arc_challenge]
logs = "{bench_root}/{model}/arc_challenge.log"
[benches.piqa]
logs = "{bench_root}/{model}/piqa.log"
pending = ["Q8_0-stock"]
"""


def test_every_published_figure_comes_out(shared, tmp_path):
    data = shared / "data/measured/smollm2"
    (tmp_path / "numbers.toml").write_text(CONFIG)
    roots = {"THOR_BENCH_ROOT": str(data / "logs"), "THOR_FORGE_ROOT": str(data / "bench")}
    ledger = compute(open_study(tmp_path, roots)).ledger
    assert not errors(ledger.findings)

    def shown(prefix, layout, *names):
        keys = [f"{prefix}.{name}" for name in names]
        return layout.format(*(ledger[key].value for key in keys)) if keys[0] in ledger else ""

    figures = (data / "README.md").read_text(encoding="utf-8").partition("## Figures")[2]
    lines = re.findall(r"^\|((?: \w+ \| T?Q\d).*)\|$", figures, re.MULTILINE)
    assert len(lines) == 13
    for line in lines:
        bench, model, *cells = (cell.strip() for cell in line.split("|"))
        own, pair = f"{bench}.{model}", f"{bench}.{model}.vs.Q8_0"
        assert cells == [
            shown(own, "{}", "right"),
            shown(own, "{}", "acc_sum.right"),
            shown(pair, "{} / {}", "lost", "gained"),
            shown(pair, "{:.6g}", "p"),
            shown(pair, "{}", "changed"),
            shown(pair, "{:.6f} to {:.6f}", "ratio_lo", "ratio_hi"),
        ]
    clustered = re.findall(r"(\w+) ([\d.]+) to ([\d.]+\d)", figures.partition("cluster boot")[2])
    assert len(clustered) == 3
    for model, *ends in clustered:
        found = [ledger[f"mmluval.{model}.vs.Q8_0.cluster_ratio_{e}"].value for e in ("lo", "hi")]
        assert found == pytest.approx(list(map(float, ends)), abs=5e-7)

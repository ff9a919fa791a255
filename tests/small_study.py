"""A study of one bench and two models, from real logs."""

import shutil

from tests.conftest import ROOT

SETTINGS = """format = 1
reference = "Q8_0"
[bootstrap]
resamples = 50
[models.Q8_0]
[models.Q2_K]
[benches.mmlu]
logs = "logs/{model}/mmluval_*.log"
n = 31
"""


def small_study(folder):
    for model in ("Q8_0", "Q2_K"):
        (folder / "logs" / model).mkdir(parents=True)
        shutil.copy(
            ROOT / "tests/data/smollm2/logs" / model / "mmluval_01500.log",
            folder / "logs" / model / "mmluval_00000.log",
        )
    (folder / "numbers.toml").write_text(SETTINGS)
    return folder

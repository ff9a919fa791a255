"""A synthetic study with every kind of table and figure, and a model with an awkward name."""

import json

from tests import studies
from tests.model_files import weights, write_gguf

NAME = r"a_b & 50% #1 \input{x} <script> =1+1"
RATES = {"ref": (100.0, 1.0), "a": (150.0, 2.0), "b": (200.0, 5.0)}
ROUTING = {"it": [10, 30, 40, 20], NAME: [70, 10, 10, 10]}

CONFIG = f"""\
format = 1
title = '{NAME}'
reference = "ref"
[bootstrap]
resamples = 200
[builds.old]
commit = "1234567"
backend = "CPU"
[builds.new]
commit = "89abcde"
public = false
[models.ref]
file = "ref.gguf"
[models.a]
file = "a.gguf"
[models.'{NAME}']
file = "b.gguf"
folder = "b"
build = "new"
[models.later]
[benches.quiz]
logs = "logs/{{model}}/quiz_*.log"
key = "bench/key.parquet"
build = "old"
pending = ["later"]
subsets = {{ dev = "0:60" }}
[benches.speed]
logs = "logs/{{model}}/speed.json"
build = "old"
pending = ["later"]
[families.all]
pairs = [["a", "ref"], ['{NAME}', "ref"]]
[readings.dates.quiz]
ref = {{ date = 2026-01-02, source = "lab book" }}
[routing.moe]
file = "routing.json"
[tables.scores]
title = '{NAME}'
columns = [{{ key = "speed.{{model}}.tg128", label = "t/s", digits = 0 }}, "models.{{model}}.bpw"]
[tables.pairs]
kind = "pairs"
[tables.topics]
kind = "subjects"
bench = "quiz"
[tables.speeds]
kind = "speeds"
[tables.builds]
kind = "builds"
[tables.readings]
kind = "readings"
[figures.size]
kind = "size"
bench = "quiz"
x = "models.{{model}}.bytes"
[figures.forest]
kind = "forest"
title = '{NAME}'
benches = ["quiz", "quiz.dev"]
[figures.experts]
kind = "heatmap"
routing = "moe"
"""


def write_study(folder):
    studies.write_study(folder)
    for rows, (model, (mean, sd)) in enumerate(RATES.items(), 1):
        write_gguf(folder / f"{model}.gguf", {"w": weights(rows, 16 // rows, 32)})
        row = {"n_prompt": 0, "n_gen": 128, "avg_ts": mean, "stddev_ts": sd}
        row = {"build_commit": "89abcde" if model == "b" else "1234567", "model_type": model} | row
        row["avg_ns"] = round(128e9 / mean)
        (folder / "logs" / model / "speed.json").write_text(json.dumps([row]))
    (folder / "routing.json").write_text(json.dumps(ROUTING))
    (folder / "numbers.toml").write_text(CONFIG, encoding="utf-8")
    return folder

"""A small synthetic study: models ref, a and b on one bench of 120 questions in 3 blocks."""

from genera_numeri.study.compute import compute
from genera_numeri.study.study import open_study
from genera_numeri.workflows.numbers import regenerate
from genera_numeri.workflows.seal import seal
from tests import synthetic

N = 120
RIGHT = {
    "ref": synthetic.outcomes(N, 90, seed=1),
    "a": synthetic.outcomes(N, 84, seed=2),
    "b": synthetic.outcomes(N, 45, seed=3),
}
SUBJECTS = [f"topic_{row // 3:02}" for row in range(N)]

CONFIG = """\
format = 1
reference = "ref"
[bootstrap]
resamples = 200
[models.ref]
[models.a]
[models.b]
[benches.quiz]
logs = "{bench_root}/{model}/quiz_*.log"
key = "bench/key.parquet"
"""

PAPER = r"""\documentclass{article}
\input{numbers_final}
\begin{document}
The first model scores \gnQuizAAcc\,\%.
\end{document}
"""


def write_study(folder, more=""):
    """`more` follows the last line of [benches.quiz]."""
    for seed, (model, right) in enumerate(RIGHT.items()):
        synthetic.write_blocks(folder / "logs" / model, "quiz", right, 50, seed=1000 * seed)
    synthetic.write_key(folder / "bench/key.parquet", synthetic.gold_answers(N), SUBJECTS)
    (folder / "numbers.toml").write_text(CONFIG + more, encoding="utf-8")
    return folder


def make_study(folder, more=""):
    """The same with a paper, its frozen numbers and a seal."""
    write_study(folder, more)
    (folder / "paper").mkdir()
    (folder / "paper/main.tex").write_text(PAPER)
    assert regenerate(folder).written
    seal(folder)
    return folder


def ledger(folder):
    return compute(open_study(folder)).ledger


def errors(findings):
    return [finding for finding in findings if finding.severity == "error"]


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_bytes(text.replace(old, new, 1).encode())

"""The whole `compare` command beside scipy.stats.bootstrap alone, on synthetic logs."""

import argparse
import sys
import tempfile
from pathlib import Path

from bootstrap import scipy_intervals, synthetic_outcomes
from harness import Row, report, run, timed

from genera_numeri.stats.bootstrap import Resampling

sys.path.append(str(Path(__file__).resolve().parents[2]))
from tests.synthetic import write_log


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=12)
    parser.add_argument("--questions", type=int, default=14_042)
    args = parser.parse_args()
    outcomes = synthetic_outcomes(args.models, args.questions)
    with tempfile.TemporaryDirectory() as folder:
        logs = [
            write_log(Path(folder, f"model{i}.log"), row, seed=i) for i, row in enumerate(outcomes)
        ]
        ours = run([sys.executable, "-m", "genera_numeri", "compare", *logs])
    scipy_intervals(outcomes[:2], Resampling(100))  # so that SciPy's import is not timed
    peer = timed(lambda: scipy_intervals(outcomes, Resampling()), repeats=1)
    rows = [
        Row("genera-numeri compare, from start to exit", ours.seconds, "s"),
        Row("scipy.stats.bootstrap, with no parsing", peer.seconds, "s"),
        Row("speed-up", peer.seconds / ours.seconds, "×", at_least=8),
        Row("peak memory", ours.peak_mb, "MB", at_most=300),
    ]
    return report(f"compare: {args.models} MCLP logs of {args.questions:,} questions", rows)


if __name__ == "__main__":
    sys.exit(main())

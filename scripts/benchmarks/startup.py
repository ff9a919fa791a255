"""`genera-numeri --help` beside `python -c "import numpy"`."""

import sys

from harness import Row, report, run

COMMAND = (sys.executable, "-m", "genera_numeri")


def rows(repeats=10):
    ours = run([*COMMAND, "--help"], repeats)
    peer = run([sys.executable, "-c", "import numpy"], repeats)
    return [
        Row("`--help`", ours.seconds, "s"),
        Row("`import numpy`", peer.seconds, "s"),
        Row("`--help` over `import numpy`", ours.seconds / peer.seconds, "×", at_most=2.5),
        Row("the same in CPU time", ours.cpu_seconds / peer.cpu_seconds, "×"),
    ]


if __name__ == "__main__":
    sys.exit(report("Start-up", rows()))

"""lm-evaluation-harness's results and samples, and the output of Google's IFEval scorer."""

from genera_numeri.formats.format import Format
from genera_numeri.formats.lmeval import harness, ifeval, kinds

FORMATS: tuple[Format, ...] = (
    Format(harness.NAME, kinds.is_harness, harness.read, harness.group),
    Format(ifeval.NAME, kinds.is_ifeval, ifeval.read, ifeval.group),
)

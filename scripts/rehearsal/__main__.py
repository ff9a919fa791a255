"""Write a synthetic bundle with the layout and size of the Thor-T-bench dataset.

    python scripts/rehearsal OUT [--scale 0.05] [--seed 1]

Every log is made up. See docs/thor-t-bench.md.
"""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
from pathlib import Path
from string import Template

import generative
import likelihood
import sessions
import weights
from cast import DAMAGE, NOTICE, Bundle, digest
from questions import BLOCK

from genera_numeri import regenerate, seal
from genera_numeri.findings import raise_errors

HERE = Path(__file__).resolve().parent
LAUNCHERS = (
    "genera_numeri",
    "ricostruisci_banchi",
    "microbatch_shares",
    "winogrande_ramo",
    "contaminazione_mmlupro",
)
SCALES = (0.05, 20)
"""With fewer questions, chance can make the paper's claims false. The largest takes 3 GB."""


def write_bundle(bundle: Bundle) -> None:
    """The raw files, and then the author's two commands on them: `numbers` and `seal`."""
    withheld = likelihood.write(bundle)
    for part in (generative, sessions, weights):
        part.write(bundle)
    _write_by_hand(bundle, withheld)
    register = bundle.write("cicli.tsv", _register())
    findings = regenerate(bundle.folder, environ={}).findings
    raise_errors(finding for finding in findings if finding.severity == "error")
    register.unlink()
    shutil.rmtree(bundle.folder / "out")
    raise_errors(seal(bundle.folder).findings)


def _write_by_hand(bundle: Bundle, withheld: dict[str, bytes]) -> None:
    fields = {name: bundle.size(n) for name, n in generative.SIZES.items()}
    fields |= {"notice": NOTICE, "development": bundle.size(BLOCK)}
    fields |= {f"{Path(name).stem}_sha256": digest(content) for name, content in withheld.items()}
    for path in sorted((HERE / "template").rglob("*.*")):
        text = Template(path.read_text(encoding="utf-8")).safe_substitute(fields)
        bundle.write(path.relative_to(HERE / "template").as_posix(), text)
    for name in LAUNCHERS:
        bundle.write(f"scripts/{name}.py", (HERE.parent / f"{name}.py").read_bytes())
    bundle.log("REPLAY_STATUS", ["REPLAY VERIFIED 2026-01-09 ffff666"])


def _register() -> str:
    rows = [f"a synthetic remark, number {number}" for number in range(1, 201)]
    rows[39] = "synthetic session, ROCm: S tg128 41,5 t/s, Q4_K_M tg128 35,25 t/s"
    rows[69] = "synthetic session: release against launch build, tg128 −0,4 %"
    rows[100:110] = [f"synthetic run finished: {model}/mmlu_00000.log" for model in DAMAGE]
    return "".join(
        f"2026-01-{1 + number // 25:02}T10:00:00\tdone\t{row}\n" for number, row in enumerate(rows)
    )


def main() -> None:
    parser = argparse.ArgumentParser("python scripts/rehearsal", description=__doc__.split("\n")[0])
    parser.add_argument("out", type=Path, help="a folder that does not exist yet")
    parser.add_argument("--scale", type=float, default=1, help="times the true number of questions")
    parser.add_argument("--seed", type=int, default=0, help="of the made-up answers")
    args = parser.parse_args()
    if not SCALES[0] <= args.scale <= SCALES[1] or args.seed < 0:
        parser.error(f"--scale runs from {SCALES[0]} to {SCALES[1]}, and --seed from 0")
    if args.out.exists():
        parser.error(f"{args.out} exists; name a new folder")
    args.out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.out.parent, prefix=".rehearsal-") as draft:
        bundle = Bundle(Path(draft, "bundle").absolute(), args.scale, args.seed)
        write_bundle(bundle)
        bundle.folder.rename(args.out)
    print(f"Wrote {args.out}. {NOTICE}")


if __name__ == "__main__":
    sys.exit(main())

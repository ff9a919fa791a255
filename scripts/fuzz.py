#!/usr/bin/env python3
"""Mutation fuzzing of every parser. Exits 1 if an input gives a traceback or takes too long.

Needs the `dev` extra. A case follows from its target, the seed and its number.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

# In place of this folder, whose genera_numeri.py would shadow the package.
sys.path.pop(0)
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.fuzzing.driver import Fuzzer
from tests.fuzzing.targets import TARGETS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"default: all of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=float, default=60, help="of processor time, in all")
    parser.add_argument("--each", type=float, default=2, help="seconds that one input may take")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the inputs that fail")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    names, seen, cases = options.targets or list(TARGETS), set(), 0
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            fuzzer = Fuzzer(name, Path(folder))
            fuzzer.results()
            end = time.process_time() + options.seconds / len(names)
            for case in range(sys.maxsize):
                if time.process_time() > end:
                    break
                cases += 1
                fault = fuzzer.attempt(options.seed, case, options.each)
                if fault and (place := fault.place.partition(" ")[0]) not in seen:
                    seen.add(place)
                    print(f"{name}, case {case}, {fault.file.name}: {fault.place}", flush=True)
                    if options.keep:
                        options.keep.mkdir(parents=True, exist_ok=True)
                        (options.keep / f"{name}-{case}-{fault.file.name}").write_bytes(fault.data)
    print(f"{cases:,} inputs, {len(seen)} distinct faults")
    return 1 if seen else 0


if __name__ == "__main__":
    sys.exit(main())

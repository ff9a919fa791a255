#!/usr/bin/env python3
"""Run genera-numeri from a bundle: `python3 scripts/genera_numeri.py --bundle --no-hash`.

This file has the package's name, and Python looks in a script's folder first. So it steps aside:
whether it is run or imported by a neighbour, the real package takes its place.
"""

import importlib.util
import sys
from pathlib import Path

here = Path(__file__).resolve().parent
sys.path[:] = [entry for entry in sys.path if Path(entry or ".").resolve() != here]
if (here.parent / "genera_numeri" / "__init__.py").is_file():
    sys.path.append(str(here.parent))  # A clone works before it is installed.
sys.modules.pop("genera_numeri", None)
try:
    main = importlib.import_module("genera_numeri.cli").main
    for needed in ("msgspec", "numpy"):
        if importlib.util.find_spec(needed) is None:
            raise ModuleNotFoundError(name=needed)
except ModuleNotFoundError as failure:
    sys.exit(
        f"error: {sys.executable} lacks the package {failure.name}. "
        "Run `pip install .` in a clone of genera-numeri."
    )

if __name__ == "__main__":
    sys.exit(main())

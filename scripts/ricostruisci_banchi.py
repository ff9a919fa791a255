#!/usr/bin/env python3
"""ricostruisci_banchi.py OUT [--cache DIR]: `genera-numeri bench rebuild`.

The bundle is THOR_BUNDLE_DIR, else the current folder if it is one, else the one this script is in.
"""

import os
import sys
from pathlib import Path

from genera_numeri.cli import main

if __name__ == "__main__":
    if not any(Path(folder, "BENCH_FILES.tsv").is_file() for folder in (".", "scripts")):
        os.environ.setdefault("THOR_BUNDLE_DIR", str(Path(__file__).absolute().parent.parent))
    sys.exit(main(["bench", "rebuild", *sys.argv[1:]]))

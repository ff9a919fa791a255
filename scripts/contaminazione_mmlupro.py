#!/usr/bin/env python3
"""contaminazione_mmlupro.py [CORPUS]...: `genera-numeri bench overlap` for MMLU-Pro.

It reads MMLU-Pro from THOR_BENCH_INPUT, and with no corpus searches the other benches there.
"""

import glob
import os
import sys

from genera_numeri.cli import main

if __name__ == "__main__":
    folder = glob.escape(os.environ.get("THOR_BENCH_INPUT") or "bench")
    sys.exit(main(["bench", "overlap", os.path.join(folder, "mmlu*pro*.bin"), *sys.argv[1:]]))

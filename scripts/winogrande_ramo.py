#!/usr/bin/env python3
"""winogrande_ramo.py [FILE]: `genera-numeri bench branches`.

It reads the Winogrande CSV in THOR_BENCH_INPUT with the tokenizer at THOR_TOKENIZER.
"""

import sys

from genera_numeri.cli import main

if __name__ == "__main__":
    sys.exit(main(["bench", "branches", *sys.argv[1:]]))

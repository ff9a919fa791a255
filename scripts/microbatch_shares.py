#!/usr/bin/env python3
"""microbatch_shares.py [OUT.json]: `genera-numeri bench batches -c 4096 --out OUT.json`.

It reads the bench files in THOR_BENCH_INPUT with the tokenizer at THOR_TOKENIZER.
"""

import sys

from genera_numeri.cli import main

if __name__ == "__main__":
    words = sys.argv[1:]
    out = ["--out"] if words and not words[0].startswith("-") else []
    sys.exit(main(["bench", "batches", "--context", "4096", *out, *words]))

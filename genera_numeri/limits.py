"""How much input is accepted. docs/limits.md gives the reason for each figure."""

MIB = 1 << 20

TEXT_BYTES = 512 * MIB
"""A text file that is read whole. lm-eval samples are streamed and have no such limit."""

CONFIG_BYTES = 4 * MIB
LINE_BYTES = 64 * MIB
NESTING = 100
RESAMPLES = 1_000_000
EXPRESSION_CHARACTERS = 2_000
DIGITS = 17

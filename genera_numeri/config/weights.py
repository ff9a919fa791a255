"""What is declared about model files."""

from __future__ import annotations

from genera_numeri.config.section import Section


class Manifest(Section):
    pass


class Identity(Section):
    pass


class Shape(Section):
    pass

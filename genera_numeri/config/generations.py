"""Translations and routing counts."""

from __future__ import annotations

from genera_numeri.config.section import Section


class Translation(Section):
    pass


class Routing(Section):
    pass

"""Tables and figures."""

from __future__ import annotations

from genera_numeri.config.section import Section


class TableSettings(Section):
    pass


class FigureSettings(Section):
    pass

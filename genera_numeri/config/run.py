"""How a bench is measured again."""

from __future__ import annotations

from genera_numeri.config.section import Section


class RunSettings(Section):
    pass

"""Numbers that come from no evaluation log."""

from __future__ import annotations

from genera_numeri.config.section import Section


class Register(Section):
    pass


class ValueSource(Section):
    pass


class Reading(Section):
    pass

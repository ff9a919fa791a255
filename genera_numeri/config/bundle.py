"""What is sealed, and what the study stands on."""

from __future__ import annotations

from genera_numeri.config.section import Section


class Bundle(Section):
    pass


class Replay(Section):
    pass


class Resource(Section):
    pass


class Environment(Section):
    pass

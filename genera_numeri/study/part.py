"""What one source of numbers adds to the ledger."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from genera_numeri.findings import Finding
from genera_numeri.ledger import Number


@dataclass(frozen=True)
class Part:
    numbers: Sequence[Number] = ()
    findings: Sequence[Finding] = ()

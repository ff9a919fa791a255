"""Numbers of the ledger as the cells of one table or figure."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from genera_numeri.findings import listing
from genera_numeri.ledger import Ledger
from genera_numeri.render.rounding import MISSING, PENDING, shown
from genera_numeri.render.table import CROSS_BUILD, Table
from genera_numeri.study.benches import BenchData

CROSS_BUILD_NOTE = f"{CROSS_BUILD} Compared across builds."


@dataclass
class Cells:
    """Remembers which of the cells that it gave out are pending or cross-build."""

    ledger: Ledger
    pending: dict[str, None] = field(default_factory=dict)
    crossing: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def value(self, key: str) -> float | None:
        """None for a number that is absent, pending or a text."""
        value = self.ledger[key].value if key in self.ledger else None
        return None if value is None or isinstance(value, str) else value

    def text(self, key: str, digits: int | None = None, *, sign: bool = False) -> str:
        if key not in self.ledger:
            return MISSING
        number = self.ledger[key]
        if number.pending:
            self.pending[key] = None
        return shown(number, digits, sign=sign) + self._mark(key, number.provenance.builds)

    def interval(self, stem: str, *, sign: bool = False) -> str:
        """From the keys that end in `lo` and `hi`."""
        low, high = (self.text(stem + end, sign=sign) for end in ("lo", "hi"))
        if self.value(stem + "lo") is None:
            return low
        return f"{low.removesuffix(CROSS_BUILD)} to {high}"

    def beside(
        self, key: str, peers: Iterable[str], digits: int | None = None, *, sign: bool = False
    ) -> str:
        """A number in a column: marked too when its build is not that of the first peer."""
        if (text := self.text(key, digits, sign=sign)) == MISSING or text.endswith(CROSS_BUILD):
            return text
        measured = (self.ledger[p].provenance.builds for p in peers if self.value(p) is not None)
        usual = next((builds for builds in measured if len(builds) == 1), ())
        return text + self._mark(key, tuple(sorted({*usual, *self.ledger[key].provenance.builds})))

    def of_run(self, bench: BenchData, prefix: str, model: str, name: str) -> str:
        """A model's figure on a bench, beside those of the others."""
        key = f"{prefix}.{model}.{name}"
        if model in bench.settings.pending:
            self.pending[key] = None
            return PENDING
        return self.beside(
            key, (f"{prefix}.{m}.{name}" for m in (bench.reference, *bench.provenance))
        )

    @property
    def notes(self) -> list[str]:
        return [CROSS_BUILD_NOTE] if self.crossing else []

    @property
    def warnings(self) -> list[str]:
        causes = {"pending": list(self.pending)}
        for key, builds in self.crossing.items():
            causes.setdefault(f"cross-build ({', '.join(builds)})", []).append(key)
        return [f"{cause}: {listing(keys)}" for cause, keys in causes.items() if keys]

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]], *notes: str) -> Table:
        return Table(header, rows, None, [*notes, *self.notes], self.warnings)

    def _mark(self, key: str, builds: tuple[str, ...]) -> str:
        if len(builds) < 2:
            return ""
        self.crossing[key] = builds
        return CROSS_BUILD

"""Translations and routing counts."""

from __future__ import annotations

from typing import Annotated, Literal

import msgspec

from genera_numeri.config.section import Count, Names, Scalar, Section
from genera_numeri.config.sources import Mark


class Translation(Section):
    """One test set. Its files hold one sentence a line."""

    hypotheses: str | dict[str, str]
    """One pattern with `{model}`, or a file for each model."""
    references: str | Names
    models: Names | None = None
    pending: tuple[str, ...] = ()
    reference: str | None = None
    """The model that the others are held against, if not the study's."""
    pairs: tuple[tuple[str, str], ...] = ()
    k: Count = 0
    tokenize: Literal["13a", "intl", "zh", "char", "none"] = "13a"
    """Those of sacreBLEU's tokenizers that need neither a download nor a dictionary."""
    lowercase: bool = False
    sacrebleu: Annotated[str, msgspec.Meta(pattern=r"^\d[\w.]*$")] | None = None
    """The version to quote in the signature."""

    def __post_init__(self) -> None:
        if self.models and isinstance(self.hypotheses, dict):
            raise ValueError("`models` goes with one pattern; a table of `hypotheses` names them")


class Routing(Section):
    """A long table (`expert` and `count`), a wide one (`experts`), or nested JSON (no `group`)."""

    file: str
    pointer: str | None = None
    group: str | None = None
    layer: str | None = None
    expert: str | None = None
    count: str | None = None
    experts: Names | None = None
    """Every expert: the columns of a wide table, or else the names that may occur."""
    where: dict[str, Scalar] = {}
    decimal: Mark | None = None

    def __post_init__(self) -> None:
        if (self.expert is None) != (self.count is None):
            raise ValueError("`expert` and `count` go together")
        if self.group is None and (self.expert or self.layer or self.where):
            raise ValueError("`expert`, `count`, `layer` and `where` go with a `group` column")
        if self.group is not None and not (self.expert or self.experts):
            raise ValueError("name the columns `expert` and `count`, or a list of `experts`")
        if self.experts and len(set(self.experts)) < len(self.experts):
            raise ValueError("`experts` names an expert twice")

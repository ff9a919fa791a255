"""What every table of numbers.toml has in common."""

from __future__ import annotations

from typing import Annotated

import msgspec
from typing_extensions import dataclass_transform

from genera_numeri import limits

Scalar = str | int | float | bool
Count = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[int, msgspec.Meta(ge=1)]
Digits = Annotated[int, msgspec.Meta(ge=0, le=limits.DIGITS)]
Points = Annotated[float, msgspec.Meta(gt=0, lt=100)]
Names = Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
Pairs = Annotated[tuple[tuple[str, str], ...], msgspec.Meta(min_length=1)]
Sha256 = Annotated[str, msgspec.Meta(pattern="^[0-9a-fA-F]{64}$")]


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table. A ValueError from `__post_init__` is reported at the table's line."""

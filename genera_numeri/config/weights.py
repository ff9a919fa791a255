"""What is declared about model files."""

from __future__ import annotations

from typing import Annotated

import msgspec

from genera_numeri.config.section import Positive, Section

_LARGEST = 10**9
"""No dimension of a model comes near it, and products of a few stay within a float."""

Size = Annotated[int, msgspec.Meta(ge=1, le=_LARGEST)]
SizeOrZero = Annotated[int, msgspec.Meta(ge=0, le=_LARGEST)]
Globs = Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]


class Manifest(Section):
    file: str = "manifests/models.json"
    hash_lists: dict[str, str] = {}
    """Hashes of the model files that were taken elsewhere, by a name for the machine or hub."""
    families: dict[str, Globs] = {}
    experts_used: dict[str, Positive] = {}
    """By model: the routed experts of one token, where the file lacks it or the runs changed it."""


class Identity(Section):
    models: tuple[str, str]
    except_: tuple[str, ...] = msgspec.field(default=(), name="except")

    def __post_init__(self) -> None:
        if self.models[0] == self.models[1]:
            raise ValueError("an identity needs two different models")


class Shape(Section):
    """A decoder-only transformer. A field that is left out comes from `like`, or its default."""

    like: str | None = None
    layers: Size | None = None
    d_model: Size | None = None
    d_ff: Size | None = None
    vocabulary: Size | None = None
    heads: Size | None = None
    kv_heads: Size | None = None
    d_head: Size | None = None
    gated: bool | None = None
    tied_embeddings: bool | None = None
    experts: SizeOrZero | None = None
    experts_used: Size | None = None
    shared_experts: SizeOrZero | None = None
    d_expert: Size | None = None
    extra_parameters: Annotated[int, msgspec.Meta(ge=0, le=_LARGEST**2)] | None = None

"""The whole of numbers.toml."""

from __future__ import annotations

from genera_numeri.config.bundle import Bundle, Environment, Replay, Resource
from genera_numeri.config.core import Bench, Bootstrap, Build, Family, MacroSettings, Model, Paper
from genera_numeri.config.displays import FigureSettings, TableSettings
from genera_numeri.config.generations import Routing, Translation
from genera_numeri.config.section import Section
from genera_numeri.config.sources import Readings, Register, ValueSource
from genera_numeri.config.weights import Identity, Manifest, Shape

FILE_NAME = "numbers.toml"
FORMAT = 1


class Config(Section):
    format: int
    title: str | None = None
    reference: str | None = None
    roots: dict[str, str] = {}
    bootstrap: Bootstrap = Bootstrap()
    paper: Paper | None = None
    builds: dict[str, Build] = {}
    models: dict[str, Model] = {}
    benches: dict[str, Bench] = {}
    families: dict[str, Family] = {}
    macros: dict[str, str | MacroSettings] = {}
    claims: dict[str, str] = {}
    bundle: Bundle = Bundle()
    replay: Replay | None = None
    resources: dict[str, Resource] = {}
    environment: Environment | None = None
    manifest: Manifest = Manifest()
    identities: dict[str, Identity] = {}
    shapes: dict[str, Shape] = {}
    register: Register | None = None
    values: dict[str, ValueSource] = {}
    readings: Readings = Readings()
    translations: dict[str, Translation] = {}
    routing: dict[str, Routing] = {}
    tables: dict[str, TableSettings] = {}
    figures: dict[str, FigureSettings] = {}

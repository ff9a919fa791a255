"""A study: a folder, its numbers.toml, and the paths and names that this declares."""

from __future__ import annotations

import glob
import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath

from msgspec import structs

from genera_numeri import limits
from genera_numeri.config.core import FILE_NAME, Config, Model, Paper
from genera_numeri.config.parse import line_of, parse_config
from genera_numeri.findings import (
    Finding,
    InputError,
    at_most,
    did_you_mean,
    error,
    warning,
)
from genera_numeri.formats.patterns import is_named, matching
from genera_numeri.formats.text import Text, read_text
from genera_numeri.records import Source
from genera_numeri.study.grid import FoundGrid, with_grid

ROOTS = {
    "bench_root": ("THOR_BENCH_ROOT", ("logs/bench", "logs")),
    "gguf_root": ("THOR_GGUF_ROOT", ("logs/gguf", "models")),
    "forge_root": ("THOR_FORGE_ROOT", ("logs/forge",)),
    "release_root": ("THOR_RELEASE_ROOT", ("release",)),
    "hf_cache": ("HF_HOME_CACHE", ("hf",)),
}
"""Name -> its variable and its defaults, of which the first that exists is taken, else the last."""


def absolute(path: str | Path, bundle: Path | None = None) -> Path:
    """Symbolic links are kept, since checksums go by name; a second name for `bundle` is not."""
    absolute = Path(os.path.abspath(os.path.expanduser(path)))
    if bundle is not None and not absolute.is_relative_to(bundle):
        real = os.path.realpath(bundle)
        for parent in (absolute, *absolute.parents):
            if os.path.realpath(parent) == real:
                return bundle / absolute.relative_to(parent)
    return absolute


@dataclass(frozen=True)
class Roots:
    folders: Mapping[str, Path]
    manifest: Path | None
    extract: Path | None
    paper: Path | None

    @classmethod
    def of(cls, bundle: Path, declared: Mapping[str, str], environ: Mapping[str, str]) -> Roots:
        def given(variable: str) -> Path | None:
            return absolute(environ[variable], bundle) if environ.get(variable) else None

        folders = {name: bundle / place for name, place in declared.items()}
        for name, (variable, defaults) in ROOTS.items():
            usual = next((d for d in defaults if os.path.isdir(bundle / d)), defaults[-1])
            folders[name] = given(variable) or folders.get(name) or bundle / usual
        return cls(
            folders,
            given("THOR_FILE_MANIFEST"),
            given("THOR_CICLI_EXTRACT"),
            given("THOR_PAPER_DIR"),
        )


Problem = tuple[tuple[str, ...], str, str]
"""The field, the message and the remedy."""


def leaves_folder(relative: str) -> bool:
    """Paths are read as on Windows, with both slashes, so that a bundle is safe anywhere."""
    path = PureWindowsPath(relative)
    return bool(path.anchor) or ".." in path.parts or "\0" in relative


def unknown_names(
    noun: str, names: Iterable[str | None], known: Collection[str], *setting: str
) -> Iterator[Problem]:
    for name in dict.fromkeys(names):
        if name is not None and name not in known:
            yield (
                setting,
                f"{'.'.join(setting)}: no {noun} is named {name!r}",
                did_you_mean(name, known),
            )


def with_pending_models(config: Config) -> Config:
    """A model that is only listed as pending needs no section, and joins no other bench."""
    named = (model for bench in config.benches.values() for model in bench.pending)
    if not (implied := {model: Model() for model in named if model not in config.models}):
        return config
    benches = {
        name: structs.replace(bench, models=tuple(config.models))
        if bench.models is None and (isinstance(bench.logs, str) or "*" in bench.logs)
        else bench
        for name, bench in config.benches.items()
    }
    return structs.replace(config, models=config.models | implied, benches=benches)


def with_variants(config: Config) -> Config:
    """A variant takes from its plain model whatever it does not say about the file and build."""
    models = dict(config.models)
    for name, model in config.models.items():
        if plain := config.models.get(model.variant_of or ""):
            own = {
                field: value.replace("{model}", plain.folder or model.variant_of or "")
                if isinstance(value := getattr(plain, field), str)
                else value
                for field in ("file", "sha256", "source", "recipe", "draft", "build")
                if getattr(model, field) is None
            }
            flags = plain.flags + model.flags
            models[name] = structs.replace(model, **own, env=plain.env | model.env, flags=flags)
    return structs.replace(config, models=models)


def reference_problems(config: Config) -> Iterator[Problem]:
    models, builds = config.models, config.builds
    yield from unknown_names("model", [config.reference], models, "reference")
    plain = {name: model for name, model in models.items() if not model.variant_of}
    for name, model in models.items():
        yield from unknown_names("build", [model.build], builds, "models", name, "build")
        yield from unknown_names("model", [model.reference], models, "models", name, "reference")
        where = ("models", name, "variant_of")
        yield from unknown_names("plain model", [model.variant_of], plain, *where)
    for name, bench in config.benches.items():
        named = {
            "models": bench.models or (),
            "reference": [bench.reference],
            "builds": bench.builds,
            "pairs": [model for pair in bench.pairs for model in pair],
            "logs": [] if isinstance(bench.logs, str) else [m for m in bench.logs if m != "*"],
        }
        for setting, names in named.items():
            yield from unknown_names("model", names, models, "benches", name, setting)
        yield from unknown_names("build", [bench.build], builds, "benches", name, "build")
        yield from unknown_names("build", [bench.base_build], builds, "benches", name, "base_build")
        yield from unknown_names("build", bench.builds.values(), builds, "benches", name, "builds")
        if not models:
            message = f"the bench {name!r} has no model"
            yield ("benches", name), message, "Declare each one as [models.NAME], or all in [grid]."
    for name, family in config.families.items():
        members = [model for pair in family.pairs for model in pair]
        yield from unknown_names("model", members, models, "families", name, "pairs")
        benches = family.benches or ()
        yield from unknown_names("bench", benches, config.benches, "families", name, "benches")
    for name, suite in config.suites.items():
        yield from unknown_names("bench", suite.benches, config.benches, "suites", name, "benches")
        yield from unknown_names("bench", suite.metrics, suite.benches, "suites", name, "metrics")
        yield from unknown_names("model", suite.models or (), models, "suites", name, "models")
        if name in config.benches:
            yield ("suites", name), f"the suite {name!r} has the name of a bench", "Rename it."
    for name, source in config.values.items():
        yield from unknown_names("build", [source.build], builds, "values", name, "build")
    yield from unknown_names("bench", config.readings.dates, config.benches, "readings", "dates")
    for name, dates in config.readings.dates.items():
        yield from unknown_names("model", dates, models, "readings", "dates", name)
    yield from _path_problems(config)


def _path_problems(config: Config) -> Iterator[Problem]:
    places = {("roots", name): place for name, place in config.roots.items()}
    if config.paper:
        places["paper", "macros"] = config.paper.macros
        places["paper", "main"] = config.paper.main or ""
    for setting, place in places.items():
        if leaves_folder(place):
            remedy = "Write a relative path without `..`."
            yield setting, f"the path {place!r} leaves the bundle", remedy


_ROOT = re.compile(r"\{(\w+)\}(?:/|$)")


def unwritten_text(path: Path, content: str) -> Text:
    """A file that is not written yet, with the hash that it will have."""
    return Text(Source(path, hashlib.sha256(content.encode()).hexdigest()), content)


@dataclass(frozen=True)
class Study:
    folder: Path
    """Absolute, as is every path that a study gives."""
    config: Config
    text: Text
    roots: Roots
    unwritten: Mapping[Path, str] = field(default_factory=dict)
    """What `numbers` is about to write. It is read from here, so that a failure writes nothing."""
    grid: FoundGrid = field(default_factory=FoundGrid)

    def read(self, path: Path) -> Text:
        if (content := self.unwritten.get(path)) is None:
            return read_text(path)
        return unwritten_text(path, content)

    def with_resamples(self, resamples: int) -> Study:
        bootstrap = structs.replace(self.config.bootstrap, resamples=resamples)
        return replace(self, config=structs.replace(self.config, bootstrap=bootstrap))

    def line(self, *where: str) -> int | None:
        return line_of(self.text.content, where)

    def source(self, *where: str) -> Source:
        """numbers.toml as the source of something that is declared in it."""
        line = self.line(*where)
        return Source(self.text.path, self.text.source.sha256, (line, line) if line else None)

    def error(self, code: str, message: str, *where: str, **more: str | None) -> Finding:
        """An error at a field of numbers.toml. `more` is `expected`, `found` and `remedy`."""
        return error(code, message, self.text.path, self.line(*where), **more)

    def warning(self, code: str, message: str, *where: str, **more: str | None) -> Finding:
        return warning(code, message, self.text.path, self.line(*where), **more)

    def path(self, pattern: str, model: str | None = None) -> Path:
        """The path that a pattern names, with its root and `{model}` filled in."""
        base, rest = self._split(pattern, model)
        return base / rest.replace("{model}", self._model_folder(model))

    def paths(self, pattern: str, model: str | None = None) -> list[Path]:
        """What exists and matches a pattern, by name."""
        if os.path.lexists(plain := self.path(pattern, model)):
            return [plain]
        base, rest = self._split(pattern, model)
        rest = rest.replace("{model}", glob.escape(self._model_folder(model)))
        return matching(base, rest)

    def families_on(self, bench: str) -> dict[str, tuple[tuple[str, str], ...]]:
        """The pairs of each family that covers a bench."""
        return {
            family: tuple(dict.fromkeys(own.pairs))
            for family, own in self.config.families.items()
            if own.benches is None or bench in own.benches
        }

    def relative(self, path: Path) -> str:
        """A path as generated files show it: from the bundle or a root, never absolute."""
        bases = {"": self.folder} | {f"{{{n}}}/": root for n, root in self.roots.folders.items()}
        for prefix, base in bases.items():
            if path.is_relative_to(base):
                return prefix + path.relative_to(base).as_posix()
        return path.name

    def model_path(self, model: str) -> Path | None:
        """Where a model's file is: in the bundle, or else under a root for models."""
        if (file := self.config.models[model].file) is None:
            return None
        places = [self.path(file, model)]
        if not _ROOT.match(file):
            places += [self.path(f"{{{r}}}/{file}", model) for r in ("release_root", "gguf_root")]
        return next((place for place in places if os.path.isfile(place)), places[0])

    def bench_models(self, bench: str) -> list[str]:
        """The models that a bench covers, pending ones included."""
        settings = self.config.benches[bench]
        listed: Iterable[str] = self.config.models
        if settings.models is not None:
            listed = [*settings.models, *settings.pending]
        elif isinstance(settings.logs, dict) and "*" not in settings.logs:
            listed = [*settings.logs, *settings.pending]
        return [model for model in dict.fromkeys(listed) if not is_named(model, settings.without)]

    def reference_of(self, bench: str, model: str) -> str | None:
        """The model that `model` is compared with: the bench's, else its own, else the study's."""
        own = self.config.benches[bench].reference or self.config.models[model].reference
        return own or self.config.reference

    def levels(self, factor: str) -> list[str]:
        """The levels of a factor: those that the grid declares, then in the order of the models."""
        found = dict.fromkeys(
            own.factors[factor] for own in self.config.models.values() if factor in own.factors
        )
        declared = map(str, self.config.grid.levels.get(factor, ()) if self.config.grid else ())
        return list(dict.fromkeys([*(level for level in declared if level in found), *found]))

    def level_label(self, factor: str, level: str) -> str:
        """How a level of a factor is called in a table."""
        declared = self.config.grid.levels.get(factor) if self.config.grid else None
        return declared.get(level, level) if isinstance(declared, dict) else level

    def label(self, name: str) -> str:
        """How a model or a bench is called in a table."""
        declared = self.config.models.get(name) or self.config.benches.get(name)
        return (declared and declared.label) or name

    @property
    def paper(self) -> Paper:
        return self.config.paper or Paper()

    @property
    def paper_folder(self) -> Path:
        return self.roots.paper or self.path(self.paper.folder)

    def split(self, template: str) -> tuple[Path, str]:
        """The folder in which a pattern with placeholders starts, and the rest of the pattern."""
        if (match := _ROOT.match(template)) and match[1] not in self.roots.folders:
            return self._split(f"./{template}", None)[0], template
        return self._split(template, None)

    @property
    def card_only(self) -> bool:
        """Whether its only documents are in Markdown, so that it has no use for LaTeX."""
        if self.config.paper or self.roots.paper or os.path.lexists(self.paper_folder):
            return False
        if self.config.card_only:
            return True
        near = (matching(self.folder, f"{above}*") for above in ("", "*/"))
        files = [path for paths in near for path in paths if path.parent.name != "out"]
        suffixes = {path.suffix.lower() for path in files}
        return ".md" in suffixes and ".tex" not in suffixes

    def _model_folder(self, model: str | None) -> str:
        return "{model}" if model is None else self.config.models[model].folder or model

    def _split(self, pattern: str, model: str | None) -> tuple[Path, str]:
        base, rest = self.folder, pattern
        if (match := _ROOT.match(pattern)) and match[1] != "model":
            if match[1] not in self.roots.folders:
                remedy = did_you_mean(match[1], self.roots.folders)
                raise self._refusal(pattern, f"unknown root {{{match[1]}}}", remedy)
            base, rest = self.roots.folders[match[1]], pattern[match.end() :]
        filled = rest.replace("{model}", self._model_folder(model))
        if leaves_folder(filled):
            remedy = "Write it from the study's folder, or from a root such as {bench_root}."
            raise self._refusal(pattern, f"the path {filled!r} leaves the bundle", remedy)
        return base, rest

    def _refusal(self, pattern: str, message: str, remedy: str) -> InputError:
        offset = self.text.content.find(pattern)
        line = self.text.line_at(offset) if offset >= 0 else None
        return InputError(error("path-refused", message, self.text.path, line, remedy=remedy))


def has_study(folder: Path) -> bool:
    return os.path.lexists(folder / FILE_NAME)


def study_above(path: Path) -> Path | None:
    """The nearest folder above a file that has a numbers.toml."""
    return next(filter(has_study, absolute(path).parents), None)


def open_study(folder: str | Path, environ: Mapping[str, str] | None = None) -> Study:
    """Read a folder's numbers.toml. `environ` holds the roots, and is the process's by default."""
    bundle = absolute(folder)
    if not has_study(bundle):
        remedy = "Name the study's folder, or draft the file with `genera-numeri init DIR`."
        raise InputError(
            error("no-study", "there is no such file", bundle / FILE_NAME, remedy=remedy)
        )
    text = read_text(bundle / FILE_NAME, limits.CONFIG_BYTES)
    return study_of(bundle, text, os.environ if environ is None else environ)


def study_of(bundle: Path, text: Text, environ: Mapping[str, str]) -> Study:
    """The study that a text declares, whether or not it is the folder's numbers.toml yet."""
    config = parse_config(text.content, text.path)
    study = Study(bundle, config, text, Roots.of(bundle, config.roots, environ))
    if config.grid:
        _refuse(study, _path_problems(config))
    study = with_grid(study)
    study = replace(study, config=with_variants(with_pending_models(study.config)))
    _check_size(study)
    _refuse(study, reference_problems(study.config))
    return study


def _refuse(study: Study, problems: Iterable[Problem]) -> None:
    faults = (
        study.error("config-invalid", message, *where, remedy=remedy)
        for where, message, remedy in problems
    )
    if found := list(at_most(limits.CONFIG_FAULTS, faults)):
        # A hole in the grid may be why a name is unknown.
        raise InputError(*study.grid.findings, *found)


def _check_size(study: Study) -> None:
    """Refuse a study whose product of models, benches and subsets is too large."""
    config, results = study.config, 0
    for name, bench in config.benches.items():
        own = len(bench.pairs)
        # Leaving a model out takes work too.
        for model in config.models if bench.without else study.bench_models(name):
            own += len({place.repeat for place in study.grid.places.get(model, ())}) or 1
        own += sum(len(f.pairs) for f in config.families.values() if name in (f.benches or [name]))
        results += max(own, 1) * (1 + len(bench.subsets))
        if results > limits.RESULTS:
            message = f"the study has more than {limits.RESULTS:,} scores and pairs"
            remedy = "Give each bench only the `models` that it needs, or split the study."
            raise InputError(
                study.error("study-too-large", message, "benches", name, remedy=remedy)
            )
    if results * config.bootstrap.resamples > limits.RESAMPLED_RESULTS:
        message = f"this is too many resamples for {results:,} scores and pairs"
        remedy = f"Ask for at most {limits.RESAMPLED_RESULTS // results:,}."
        raise InputError(
            study.error("study-too-large", message, "bootstrap", "resamples", remedy=remedy)
        )

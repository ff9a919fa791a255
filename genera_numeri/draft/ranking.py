"""What `rank` is asked, the work that follows from it, and the study and card that it writes."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

import msgspec

from genera_numeri.benches.catalog import WIKITEXT
from genera_numeri.benches.packing import DEFAULT_CONTEXT
from genera_numeri.config.core import FORMAT
from genera_numeri.config.displays import MODEL
from genera_numeri.config.run import RunSettings, flag_pairs
from genera_numeri.draft.document import toml_field, toml_table
from genera_numeri.draft.lineup import ModelFile
from genera_numeri.findings import usage
from genera_numeri.keys import Key, Scope
from genera_numeri.measure.flags import SPEED_FLAGS, flag_words, parse_flags
from genera_numeri.measure.job import LocalModel, Workload, plain_name
from genera_numeri.measure.request import MeasureRequest
from genera_numeri.measure.selection import select
from genera_numeri.measure.suites import SUITES
from genera_numeri.render import escape
from genera_numeri.render.displays.display import numeric, rates
from genera_numeri.render.displays.figures import depth_curves
from genera_numeri.render.table import Table
from genera_numeri.study.compute import Computation

KL: Final = "kl"
SPEED: Final = "speed"
"""The names of the two benches that need no bench file, and of their suites."""
TABLE, CARD, INPUTS = "rank", "README.md", "bench"

_EXCEEDED = "limit-exceeded"
_SPEED_TESTS = {"-p": "512", "-n": "128", "-r": "3"}
_MARK = "Written by genera-numeri rank, which replaces it. To keep your edits, delete this line."
_KL_COLUMNS = {
    "ppl": ("Perplexity", 4),
    "kld": ("Mean KLD", None),
    "kld.lo": ("KLD low", 4),
    "kld.hi": ("KLD high", 4),
    "kld_p99_9": ("99.9 % KLD", 4),
    "same_top": ("Same top %", None),
}


@dataclass(frozen=True, kw_only=True)
class RankRequest:
    models: tuple[Path, ...]
    out: Path
    measuring: MeasureRequest
    """The engine, its device, flags and variants, and the folder of the logs."""
    text: Path | None = None
    benches: tuple[Path, ...] = ()
    reference: str | None = None
    max_kld: float | None = None
    max_loss: float | None = None
    limit: int | None = None
    """Questions of each bench file."""
    chunks: int | None = None
    speed: str = ""
    seed: int | None = None

    def check(self) -> None:
        """Raise a usage error for options that are out of range or do not go together."""
        self.measuring.check()
        self.measuring.tuning()
        self.measuring.named_variants()
        self.speed_flags()
        for flag, value in (("--max-kld", self.max_kld), ("--max-loss", self.max_loss)):
            if value is not None and not 0 < value < 100:
                raise usage(f"{flag} is out of range", "Give a number above 0 and below 100.")
        if self.max_loss and not self.benches:
            raise usage("--max-loss has no bench to judge", "Add --bench FILE, or use --max-kld.")
        if self.seed is not None and not self.max_loss:
            raise usage("--seed has no use without --max-loss", "Leave it out.")

    def speed_flags(self) -> tuple[str, ...]:
        """Empty if no speed is to be measured."""
        if self.speed == "off":
            return ()
        try:
            words = flag_words(_SPEED_TESTS | flag_pairs(shlex.split(self.speed)))
            parse_flags(words, SPEED_FLAGS)
        except ValueError as failure:
            message, *remedy = failure.args
            raise usage(f"--speed: {message}", "".join(remedy) or "Close its quotes.") from None
        return tuple(words)

    @property
    def limits(self) -> str:
        """In words, or empty if there are none."""
        kld = self.max_kld and f"a mean KL divergence of {self.max_kld:g}"
        points = "point" if self.max_loss == 1 else "points"
        loss = self.max_loss and f"a loss of {self.max_loss:g} {points} on each bench"
        return " and ".join(filter(None, (kld or "", loss or "")))


@dataclass(frozen=True)
class Ranking:
    """The models and benches of a ranking."""

    request: RankRequest
    files: Sequence[ModelFile]
    reference: str
    workloads: Sequence[Workload]
    """The KL divergence, any speeds, then the benches. Each has every model, smallest first."""
    drawn: frozenset[str] = frozenset()
    """The benches that run only until their gate is settled, and so are no part of the study."""

    @property
    def models(self) -> tuple[LocalModel, ...]:
        return self.workloads[0].models

    @property
    def benches(self) -> Sequence[Workload]:
        return [workload for workload in self.workloads if workload.suite.in_blocks]

    def file_of(self, model: LocalModel) -> ModelFile:
        return next(file for file in self.files if file.path == model.file)

    @property
    def candidates(self) -> list[str]:
        """What may be chosen, smallest first: a file, or a variant if there is one file alone."""
        names = [file.name for file in self.files if file.name != self.reference]
        return names or [model.name for model in self.models if model.name != self.reference]


def plan_ranking(
    request: RankRequest,
    files: Sequence[ModelFile],
    reference: ModelFile,
    text: Path,
    benches: Sequence[Path],
) -> Ranking:
    """`text` and `benches` are the inputs, as they lie in the study."""
    models = tuple(f"{file.name}={file.path}" for file in files)
    asked = replace(request.measuring, models=models, context=None)
    speed, *scored = select(None, replace(asked, benches=(SPEED, *map(str, benches)))).workloads
    names = {KL, SPEED}
    for bench in scored:
        if not bench.suite.in_blocks:
            remedy = "Make one with `bench build`; `measure` runs the other suites."
            raise usage(f"{bench.inputs[0].name} is no multiple-choice bench file", remedy)
        if bench.name.casefold() in names:
            raise usage(f"two benches would be named {bench.name!r}", "Rename the bench file.")
        names.add(bench.name.casefold())
    tests = request.speed_flags()
    base = next(model for model in speed.models if model.name == reference.name)
    run = RunSettings(KL, request.measuring.context or DEFAULT_CONTEXT, limit=request.chunks)
    workloads = [
        Workload(KL, SUITES[KL], speed.models, (text,), (text,), run, reference=base),
        *([replace(speed, run=RunSettings(SPEED, flags=tests))] if tests else []),
        *(replace(w, blocks=w.inputs, run=RunSettings(limit=request.limit)) for w in scored),
    ]
    return Ranking(request, files, reference.name, workloads)


def study_text(ranking: Ranking, computation: Computation | None = None) -> str:
    """The ranking's numbers.toml. Its table and figures show what a computation of it has."""
    lines = [f"# {_MARK}", *toml_field("format", FORMAT), *toml_field("card_only", True)]
    flags = _engine_flags(ranking.request)
    lines += toml_field(
        "reference", ranking.reference, flags and f"measured with --flags '{flags}'"
    )
    for model in ranking.models:
        file, variant = ranking.file_of(model), model.variant
        if model.name == file.name:
            label = f"{model.name} (reference)" if model.name == ranking.reference else None
            lines += toml_table("models", model.name, file=file.declared, label=label)
        else:
            words = flag_words({flag: variant.settings[flag] for flag in variant.flags})
            own = {"flags": words or None, "env": variant.variables or None}
            lines += toml_table("models", model.name, variant_of=file.name, **own)
    for workload in ranking.workloads:
        lines += () if workload.name in ranking.drawn else _bench(ranking.request, workload)
    lines += _displays(ranking, computation) if computation else ()
    if computation and any(f.code == _EXCEEDED for f in computation.ledger.findings):
        reason = "A ranking also shows the files that fail its limits."
        lines += toml_table("acknowledge", "failed_limits", code=_EXCEEDED, reason=reason)
    lines += toml_table("bundle", exclude=["logs/**/.*", "**/*.gguf"])
    if ranking.request.text is None:
        source, files = (
            f"WikiText-2 (Merity et al.), {WIKITEXT.origin}",
            [f"{INPUTS}/{_text(ranking)}"],
        )
        terms = {"files": files, "licence": "CC-BY-SA-3.0", "source": source}
        lines += toml_field("licences", [terms])
    return "\n".join(lines) + "\n"


def card_text(
    ranking: Ranking,
    computation: Computation,
    machine: str,
    verdict: Sequence[str],
    losses: Table | None,
) -> str:
    """The ranking's card, with its markers still empty. `verdict` is the sentences that open it."""
    title = ranking.files[0].headers[0].values.get("general.name") or "a model"
    run = ranking.workloads[0].run
    chunks = Key(Scope.bench(KL), ranking.reference, metric="kld", stat="chunks")
    text = _text(ranking) if ranking.request.text else "the test split of WikiText-2"
    method = (
        f"chunks of {run.context} tokens of {text}. Low and high end its 95 % interval. "
        + "Speeds are in tokens a second. " * (SPEED in computation.benches)
        + f"Measured with {machine}"
    )
    method += f", and the flags {flags}." if (flags := _engine_flags(ranking.request)) else "."
    variants = ranking.request.measuring.named_variants().items()
    method += "".join(f" -{name} adds {_words(own.settings)}." for name, own in variants)
    paragraphs = [
        f"<!-- {_MARK} -->",
        f"# Quantizations of {escape.markdown(str(title))}",
        *map(escape.markdown, verdict),
        f"<!--gn table={TABLE}--><!--/gn-->",
        *([losses.markdown()] if losses else []),
        *(
            f"![{own['title']}](out/figures/{name}.svg)"
            for name, own in _figures(ranking, computation)
        ),
        f"The KL divergence (KLD) is from {escape.markdown(ranking.reference)}, in nats, on "
        f"<!--gn {chunks.expression()}--><!--/gn--> {escape.markdown(method)}",
    ]
    return "\n\n".join(paragraphs) + "\n"


def _text(ranking: Ranking) -> str:
    return ranking.workloads[0].inputs[0].name


def _engine_flags(request: RankRequest) -> str:
    return _words(request.measuring.tuning().settings)


def _words(settings: Mapping[str, str]) -> str:
    pairs = settings.items()
    variables = [f"{name}={value}" for name, value in pairs if not name.startswith("-")]
    return " ".join([*variables, *flag_words({f: v for f, v in pairs if f.startswith("-")})])


def _bench(request: RankRequest, workload: Workload) -> list[str]:
    file, stem = next((path.name for path in workload.inputs), None), workload.name
    if len(workload.inputs) > 1:
        stem += "[_-][0-9][0-9][0-9]*"
        file = stem + workload.inputs[0].suffix
    elif workload.suite.in_blocks:
        stem = plain_name(workload.inputs[0].stem)
    run = {name: own for name, own in msgspec.structs.asdict(workload.run).items() if own}
    return toml_table(
        "benches",
        workload.name,
        inputs=f"{INPUTS}/{file}" if file else None,
        logs=f"logs/{MODEL}/{stem}.log",
        run=run or None,
        max_kld=request.max_kld if workload.name == KL else None,
        max_loss=request.max_loss if workload.suite.in_blocks and request.limit else None,
    )


def _displays(ranking: Ranking, computation: Computation) -> Iterator[str]:
    wanted: dict[str, tuple[str, int | None]] = {
        f"models.{MODEL}.gib": ("GiB", 3 if ranking.files[0].size < 1 << 30 else None),
        f"models.{MODEL}.bpw": ("Bits/weight", None),
        **{f"{KL}.{MODEL}.{name}": column for name, column in _KL_COLUMNS.items()},
        f"{KL}.{MODEL}.kld.gate": ("KLD limit", None),
    }
    for bench in (own for own in ranking.benches if own.name not in ranking.drawn):
        analysis = computation.benches[bench.name]
        wanted[str(analysis.key(MODEL, analysis.main_metric or ""))] = (f"{bench.name} %", None)
    if speed := computation.benches.get(SPEED):
        deep = {n for own in depth_curves(speed).values() for d, n in own.items() if d > min(own)}
        wanted |= {
            str(speed.key(MODEL, name)): (name, 1) for name in rates(speed) if name not in deep
        }
    columns = [
        {"key": key, "label": label, **({"digits": digits} if digits else {})}
        for key, (label, digits) in wanted.items()
        if key.replace(MODEL, ranking.reference) in computation.ledger
    ]
    yield from toml_table("tables", TABLE, benches=[], columns=columns)
    for name, fields in _figures(ranking, computation):
        yield from toml_table("figures", name, **fields)


def _figures(ranking: Ranking, computation: Computation) -> Iterator[tuple[str, dict[str, object]]]:
    ledger = computation.ledger
    # The reference differs from its own base only by rounding, which would stretch a log axis.
    others = [model.name for model in ranking.models if model.name != ranking.reference]
    keys = [Key(Scope.bench(KL), name, metric="kld") for name in others]
    yield (
        "kld",
        {
            "kind": "size",
            "title": "KL divergence against size",
            "models": others,
            "y": {
                "key": f"{KL}.{MODEL}.kld",
                "label": f"Mean KL divergence from {ranking.reference} (nats)",
            },
            "log": "y" if all((numeric(ledger.find(key)) or 0) > 0 for key in keys) else None,
            "bars": bool(ledger.find(keys[0].with_stat("lo"))),
            "pareto": "lower left",
            "limit": ranking.request.max_kld,
        },
    )
    if SPEED in computation.benches and depth_curves(computation.benches[SPEED]):
        yield "depth", {"kind": "depth", "title": "Speed against depth", "bench": SPEED}

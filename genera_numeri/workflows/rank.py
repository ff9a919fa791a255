"""`rank`: measure the quantizations of a model into a study, and choose one from its ledger."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from genera_numeri import limits
from genera_numeri.benches.catalog import WIKITEXT
from genera_numeri.config.core import FILE_NAME
from genera_numeri.draft.lineup import choose_reference, find_models
from genera_numeri.draft.ranking import (
    CARD,
    INPUTS,
    KL,
    TABLE,
    Ranking,
    RankRequest,
    card_text,
    plan_ranking,
    study_text,
)
from genera_numeri.files import from_here, output_kind, read_bytes, refuse_to_replace, write_files
from genera_numeri.findings import Finding, InputError, counted, listing, raise_errors, usage
from genera_numeri.formats.job_record import Device
from genera_numeri.keys import Key, Scope
from genera_numeri.measure.comparison import difference
from genera_numeri.measure.disk import check_room
from genera_numeri.measure.draws import Bars, can_be_drawn, open_order, tasks_of
from genera_numeri.measure.engine import Engine, check_device, choose_profile, device_of, probe
from genera_numeri.measure.gating import Gating, run_until_gated
from genera_numeri.measure.job import Job, plain_name
from genera_numeri.measure.originals import by_run
from genera_numeri.measure.plan import plan_jobs
from genera_numeri.measure.request import Worklist
from genera_numeri.measure.runner import Runner, check_files
from genera_numeri.render.displays.tables import display_table
from genera_numeri.render.result import Block, Result
from genera_numeri.render.table import Table
from genera_numeri.stats.sequential import Draws, gate
from genera_numeri.study.compute import Computation, compute
from genera_numeri.study.sources.weights import manifest_path
from genera_numeri.study.sources.weights.recorded import read_recorded
from genera_numeri.study.study import Study, has_study, open_study, study_of, unwritten_text
from genera_numeri.weights.hashing import hash_model, meter
from genera_numeri.weights.manifest import ManifestEntry, manifest_text
from genera_numeri.workflows.bench import bench_build
from genera_numeri.workflows.card import update_card
from genera_numeri.workflows.coverage import WITHIN
from genera_numeri.workflows.numbers import write_numbers
from genera_numeri.workflows.outputs import DEFAULT_OUT

_FROM_WORST = ("failed", "inconclusive", "passed")

Gates = Mapping[str, Mapping[str, str]]
"""By model and then by bench, whether it is within the limit."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Ranked(Result):
    ranking: Ranking
    engine: Engine
    device: Device
    jobs: Mapping[Job, str]
    computation: Computation
    table: Table
    gates: Gates
    settled: tuple[Gating, ...]
    choice: str | None

    def details(self) -> dict[str, Any]:
        return {
            "choice": self.choice,
            "reference": self.ranking.reference,
            "models": list(self._models()),
            "settled": [one.to_json() for one in self.settled],
            "engine": {"commit": self.engine.commit, "mclp": self.engine.mclp},
            "device": msgspec.to_builtins(self.device),
            "jobs": [{"name": job.name, "state": state} for job, state in self.jobs.items()],
            "card": self.ranking.request.out / CARD,
        }

    def blocks(self) -> list[Block]:
        out, measured = self.ranking.request.out, list(self.jobs.values()).count("measured")
        return [
            self.table,
            *([self.losses] if self.losses else []),
            f"{counted(len(self.jobs), 'job')} ({measured:,} new) with {self.machine}.",
            f"The card is {out / CARD}. To publish it: genera-numeri seal {out} --out DIR",
            *self.verdict,
        ]

    @property
    def machine(self) -> str:
        commit = self.engine.commit or "of unknown commit"
        return f"llama.cpp {commit} on {self.device.name} ({self.device.description})"

    @property
    def losses(self) -> Table | None:
        """Each gate of --max-loss."""
        rows, drawn = [], {(one.model, one.bench): one.draws for one in self.settled}
        for model, own in self.gates.items():
            for bench in (bench for bench in own if bench != KL):
                draws = drawn.get((model, bench)) or _outcome(
                    self.computation, self.ranking, bench, model
                )
                seen = f"{draws.seen.n:,} of {draws.total:,}"
                rows.append([bench, model, seen, difference(draws), own[bench]])
        header = ["Bench", "Model", "Questions", "Difference (points)", "Loss limit"]
        note = "A run in random blocks stops once its limit is settled, and is not in the ledger."
        return Table(header, rows, notes=[note] if drawn else []) if rows else None

    @property
    def verdict(self) -> list[str]:
        if not (limit := self.ranking.request.limits):
            return ["No limit was given, so no model is chosen. See --max-kld and --max-loss."]
        names = self.ranking.candidates
        smaller = names[: names.index(self.choice)] if self.choice else names
        unsettled = [name for name in smaller if _overall(self.gates[name]) == "inconclusive"]
        doubt = f"Not settled: {listing(unsettled)}. More text or more questions may tell."
        last = f"No model {WITHIN} {limit}."
        if self.choice:
            last = f"Choice: {self.choice}, the smallest that {WITHIN} {limit}."
        return [doubt, last] if unsettled else [last]

    def _models(self) -> Iterator[dict[str, Any]]:
        ledger = self.computation.ledger
        for model in self.ranking.models:
            sizes = ledger.select(Scope("models", model.name))
            own = {n.address.metric: n.value for n in sizes if n.address.metric in ("bytes", "bpw")}
            benches = {
                bench: {
                    "_".join(filter(None, (key.metric, key.stat))): number.value
                    for number in ledger.select(Scope.bench(bench))
                    if (key := number.address).model == model.name and key.metric and not key.versus
                }
                for bench in self.computation.benches
            }
            gates = self.gates.get(model.name, {})
            named = {"name": model.name, "file": model.file, **own}
            yield {**named, "gate": _overall(gates), "gates": gates, "benches": benches}


def rank(request: RankRequest, bars: Bars) -> Ranked | Result:
    """Measure what is not done yet, write the study and its card, and judge each model."""
    request.check()
    out, measuring, findings = request.out, request.measuring, list[Finding]()
    refuse_to_replace(
        path
        for path in (out / FILE_NAME, out / CARD)
        if os.path.lexists(path) and output_kind(path) != "ranking"
    )
    engine = probe(measuring.engine, measuring.tuning().variables)
    profile = choose_profile(measuring.profile, measuring.device, engine)
    device = device_of(profile, engine)
    findings += check_device(device)
    ranking = _plan(request, findings)
    worklist = Worklist(list(ranking.workloads), findings=findings)
    planned = plan_jobs(measuring, worklist, profile, engine)
    ranking = replace(ranking, drawn=_drawn_benches(ranking, planned))
    jobs = [job for job in planned if job.workload.name not in ranking.drawn]
    base = jobs[0]
    if not base.record.exists():
        measuring.out.mkdir(parents=True, exist_ok=True)
        findings += check_room(base, ranking.file_of(base.model).vocabulary)
    raise_errors(findings)

    runner = Runner(engine, device, findings=findings)
    with bars("Hashing") as progress:
        raise_errors(check_files(planned, worklist, runner.hashes, True, progress))
    pending = runner.pending(jobs)
    if not has_study(out):
        write_files({out / FILE_NAME: study_text(ranking)})
    # Without its base nothing can be ranked, so no time goes to the other jobs.
    for stage in ([job for job in pending if job is base], [j for j in pending if j is not base]):
        with bars("Measuring") as progress:
            if stopped := _stopped(runner.run(measuring, stage, progress)):
                return stopped
    states = {job: "measured" if job in pending else "kept" for job in jobs}

    study = _unwritten_study(ranking, runner, bars)
    computation = compute(study)
    raise_errors(computation.ledger.findings)
    gates = _gates(ranking, computation)
    settled = list(_settle(ranking, planned, gates, runner, bars, states))
    if stopped := _stopped(findings):
        return stopped
    text = study_text(ranking, computation)
    shown = study_of(study.folder, unwritten_text(study.text.path, text), {})
    choice = next((name for name in ranking.candidates if _overall(gates[name]) == "passed"), None)
    result = Ranked(
        established=bool(choice) or not request.limits,
        folder=Path.cwd(),
        ranking=ranking,
        engine=engine,
        device=device,
        jobs=states,
        computation=computation,
        table=display_table(shown, computation, TABLE),
        gates=gates,
        settled=tuple(settled),
        choice=choice,
    )
    card = card_text(ranking, computation, result.machine, result.verdict, result.losses)
    write_files({out / FILE_NAME: text, out / CARD: card, **study.unwritten}, study.unwritten)
    findings += write_numbers(open_study(out, {}), study.folder / DEFAULT_OUT).findings
    findings += update_card(out / CARD, out).findings
    return replace(result, findings=tuple(findings))


def _stopped(findings: Sequence[Finding]) -> Result | None:
    """The result of a run in which a job failed or was interrupted."""
    result = Unranked(findings=tuple(findings), folder=Path.cwd())
    return result if result.status == "failed" else None


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Unranked(Result):
    def details(self) -> dict[str, Any]:
        return {"choice": None}


def _plan(request: RankRequest, findings: list[Finding]) -> Ranking:
    """Find the models, and put a copy of each input in the study."""
    earlier = open_study(request.out, {}).config if has_study(request.out) else None
    models = earlier.models.items() if earlier else ()
    names = {model.file: name for name, model in models if model.file and not model.variant_of}
    files = find_models(request.models, names, findings)
    if len(files) == 1 and not request.measuring.variants:
        remedy = "Add the file that it was made from, or a --variant."
        raise usage(f"{files[0].path.name} alone has nothing to be compared with", remedy)
    reference = choose_reference(files, request.reference, findings)
    for record in request.measuring.out.glob(f"*/{KL}-base.log.job.json"):
        if (before := record.parent.name) != reference.name:
            message = f"{request.out} was measured against {before}, not against {reference.name}"
            raise usage(
                message, f"Keep that file and pass --reference {before}, or choose another --out."
            )
    folder = request.out.absolute() / INPUTS
    given = [*request.benches, *([request.text] if request.text else [])]
    copies = {path: folder / plain_name(path.name) for path in given}
    if len(set(copies.values())) < len(copies):
        raise usage("two input files have the same name", "Rename one of them.")
    contents = {copy: read_bytes(path, limits.TEXT_BYTES) for path, copy in copies.items()}
    for copy, data in contents.items():
        if copy.is_file() and read_bytes(copy, limits.TEXT_BYTES) != data:
            message = f"{from_here(copy)} is there already, with other content"
            raise usage(
                message, "Choose another --out, or delete it if nothing was measured on it."
            )
    write_files(contents)
    text = copies[request.text] if request.text else _default_text(folder)
    return plan_ranking(request, files, reference, text, [copies[path] for path in request.benches])


def _default_text(folder: Path) -> Path:
    """WikiText-2, built once. A copy that is there is checked against the pinned hash."""
    path = folder / f"{WIKITEXT.name}.txt"
    built = bench_build([WIKITEXT.name], folder, source=path if path.exists() else None)
    if built.status == "failed":
        build = f"bench build {WIKITEXT.name} --source FILE --out {from_here(folder)}"
        remedy = f"Pass --text FILE, or give a copy of WikiText-2 to `{build}`."
        raise InputError(*(replace(finding, remedy=remedy) for finding in built.findings))
    return path


def _drawn_benches(ranking: Ranking, jobs: Sequence[Job]) -> frozenset[str]:
    """The benches that can stop early. One that the reference has begun in full goes on so."""
    own = [job for job in jobs if job.model.name == ranking.reference and can_be_drawn(job)]
    begun = {job.workload.name for job in own if job.record.exists()}
    return frozenset({job.workload.name for job in own} - begun if ranking.request.max_loss else ())


def _unwritten_study(ranking: Ranking, runner: Runner, bars: Bars) -> Study:
    """The study with its manifest, which keeps the entries of the files that have not changed."""
    folder = Path(os.path.abspath(ranking.request.out))
    study = study_of(folder, unwritten_text(folder / FILE_NAME, study_text(ranking)), {})
    kept, manifest = read_recorded(study).entries, {}
    with bars("Hashing tensors") as progress:
        advance = meter(progress, sum(file.size for file in ranking.files))
        for file in ranking.files:
            hashes = [runner.hashes.of(header.path).sha256 for header in file.headers]
            entry = kept.get(file.name)
            if not entry or [own.sha256 for own in entry.listing.files] != hashes:
                entry = ManifestEntry.of(
                    file.path.name, hash_model(file.headers, advance=advance)[0]
                )
            manifest[file.name] = entry
    return replace(study, unwritten={manifest_path(study): manifest_text(manifest)})


def _gates(ranking: Ranking, computation: Computation) -> dict[str, dict[str, str]]:
    """The gates that follow from the ledger."""
    request, ledger = ranking.request, computation.ledger
    gates: dict[str, dict[str, str]] = {}
    for model in (model.name for model in ranking.models if model.name != ranking.reference):
        own = gates[model] = {}
        if word := ledger.find(Key(Scope.bench(KL), model, metric="kld", stat="gate")):
            own[KL] = str(word.value)
        for bench in (bench.name for bench in ranking.benches if bench.name not in ranking.drawn):
            analysis = computation.benches[bench]
            if request.max_loss and request.limit:
                # Some of the questions only estimate the loss on all of them.
                pair = model, ranking.reference
                own[bench] = analysis.contrasts[pair, analysis.main_metric or ""].word("gate")
            elif request.max_loss:
                own[bench] = gate(_outcome(computation, ranking, bench, model), request.max_loss)
    return gates


def _outcome(computation: Computation, ranking: Ranking, bench: str, model: str) -> Draws:
    """A run of the study against the reference's, as one block of all its questions."""
    analysis = computation.benches[bench]
    counts = analysis.contrasts[(model, ranking.reference), analysis.main_metric or ""].discordance
    assert counts
    return Draws(counts.n, (counts,))


def _settle(
    ranking: Ranking,
    planned: Sequence[Job],
    gates: dict[str, dict[str, str]],
    runner: Runner,
    bars: Bars,
    states: dict[Job, str],
) -> Iterator[Gating]:
    """Add the gates of the drawn benches. A model that has failed one limit gets no more time."""
    request, runs = ranking.request, by_run(planned)
    for (bench, model), (job, *_) in runs.items():
        if bench not in ranking.drawn or model not in gates or "failed" in gates[model].values():
            continue
        assert request.max_loss
        order = open_order(request.measuring.out, bench, len(tasks_of(job)), request.seed)
        pair = runs[bench, ranking.reference][0], job
        one = run_until_gated(
            runner, request.measuring, pair, order, request.max_loss, bars, states
        )
        if _stopped(runner.findings):
            return
        gates[model][bench] = one.verdict
        yield one


def _overall(gates: Mapping[str, str]) -> str | None:
    return min(gates.values(), key=_FROM_WORST.index, default=None)

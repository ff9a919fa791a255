"""What the engine will make of bench files, worked out with a tokenizer and no model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from genera_numeri.benches import batches as packing
from genera_numeri.benches.branches import BRANCHES, branches
from genera_numeri.benches.layout import layouts
from genera_numeri.benches.needs import LEAST_SEQUENCES, Needs, needs
from genera_numeri.benches.tokenizer import load_tokenizer
from genera_numeri.findings import (
    Finding,
    InputError,
    counted,
    error,
    listing,
    raise_errors,
    warning,
)
from genera_numeri.formats.bench_file import BenchFile
from genera_numeri.render.table import Table
from genera_numeri.workflows.bench_inputs import Analysis, read_benches, row_in_bench


def _questions(blocks: Sequence[BenchFile]) -> int:
    return sum(len(block.tasks) for block in blocks)


def _together(blocks: Sequence[BenchFile], each: Sequence[Needs]) -> Needs:
    block, largest = max(zip(blocks, each, strict=True), key=lambda pair: pair[1].tokens)
    return replace(
        largest, sequences=max(x.sequences for x in each), row=row_in_bench(block, largest.row)
    )


def _too_small(name: str, need: Needs, context: int | None, sequences: int | None) -> list[Finding]:
    findings = []
    used = sequences or need.sequences
    if max(LEAST_SEQUENCES, used) < need.sequences:
        message = f"{name} has a question with {need.sequences} choices, too many for -np {used}"
        findings.append(error("np-too-small", message, remedy=f"Use -np {need.sequences}."))
    elif context and not need.fits(context, used):
        size = f"{'takes' if need.exact else 'may take'} {need.tokens:,} tokens"
        message = f"row {need.row} of {name} {size}, too many for -c {context} -np {used}"
        remedy = f"Use -c {need.least_context(used)} or more."
        make = error if need.exact else warning
        findings.append(make("context-too-small", message, remedy=remedy))
    return findings


def bench_needs(
    arguments: Sequence[str],
    tokenizer: Path | None,
    context: int | None = None,
    sequences: int | None = None,
) -> Analysis:
    benches = read_benches(arguments)
    tokenize = load_tokenizer(tokenizer) if tokenizer else None
    findings: list[Finding] = []
    figures, rows = {}, []
    for name, blocks in benches.items():
        need = _together(blocks, [needs(block, tokenize) for block in blocks])
        findings += _too_small(name, need, context, sequences)
        used = max(need.sequences, sequences or 0)
        figures[name] = {
            "questions": _questions(blocks),
            "largest_row": need.row,
            "tokens": need.tokens,
            "least_context": need.least_context(used),
            "context": need.context_for(used),
            "sequences": used,
        }
        rows.append([name, *map(str, figures[name].values())])
        figures[name]["exact"] = need.exact
    return Analysis(
        findings=tuple(findings),
        established=not findings,
        benches=figures,
        table=Table(("bench", "questions", "largest row", "tokens", "least -c", "-c", "-np"), rows),
        remark=""
        if tokenize
        else "These are upper bounds from bytes; --tokenizer makes them exact.",
    )


def bench_undefined(arguments: Sequence[str], tokenizer: Path) -> Analysis:
    benches, tokenize = read_benches(arguments), load_tokenizer(tokenizer)
    findings, figures, rows = [], {}, []
    for name, blocks in benches.items():
        undefined = [
            {
                "row": row_in_bench(block, row),
                "choices": [i for i, n in enumerate(x.endings) if not n],
            }
            for block in blocks
            for row, x in enumerate(layouts(block, tokenize))
            if 0 in x.endings
        ]
        figures[name] = {"questions": _questions(blocks), "undefined": undefined}
        numbers = listing((found["row"] for found in undefined), 20)
        rows.append((name, str(_questions(blocks)), str(len(undefined)), numbers))
        if undefined:
            message = (
                f"in {counted(len(undefined), 'question')} of {name} one choice is a token prefix "
                "of all the others, so the engine's score for it is undefined"
            )
            findings.append(warning("score-undefined", message, remedy="Report them, or reword."))
    table = Table(("bench", "questions", "undefined", "rows, from 0"), rows)
    return Analysis(findings=tuple(findings), benches=figures, table=table)


def bench_batches(
    arguments: Sequence[str],
    tokenizer: Path,
    context: int | None = None,
    sequences: int | None = None,
    batch: int = 2048,
    micro_batch: int = 512,
) -> Analysis:
    benches, tokenize = read_benches(arguments), load_tokenizer(tokenizer)
    findings: list[Finding] = []
    figures: dict[str, dict[str, Any]] = {}
    rows = []
    for name, blocks in benches.items():
        laid = [list(layouts(block, tokenize)) for block in blocks]
        need = _together(blocks, [Needs.of(each) for each in laid])
        if faults := _too_small(name, need, context, sequences):
            findings += faults
            continue
        used = sequences or need.sequences
        settings = packing.Settings(context or need.context_for(used), used, batch, micro_batch)
        tokens = sum(layout.tokens for each in laid for layout in each)
        figures[name] = {"questions": _questions(blocks), "tokens": tokens, **vars(settings)}
        for split in packing.SPLITS:
            sizes: Counter[int] = Counter()
            for block, each in zip(blocks, laid, strict=True):
                sizes.update(packing.micro_batches(each, block.kind, settings, split))
            shares = packing.shares(sizes, settings.largest_micro_batch)
            figures[name][split] = {
                "micro_batches": sizes.total(),
                "shares": shares,
                "sizes": {str(size): sizes[size] for size in sorted(sizes)},
            }
            counts = (settings.context, used, tokens, sizes.total())
            rows.append([name, split, *map(str, counts), *map(percent, shares.values())])
    raise_errors(findings)
    header = ("bench", "model", "-c", "-np", "tokens", "micro-batches")
    return Analysis(
        benches=figures,
        table=Table((*header, "1 token", f"2 to {packing.SMALL}", "partial", "full"), rows),
        remark="The last four columns are the % of tokens scored in micro-batches of that size.",
    )


def percent(share: float) -> str:
    return f"{100 * share:.2f}"


def bench_branches(arguments: Sequence[str], tokenizer: Path) -> Analysis:
    benches, tokenize = read_benches(arguments, ["*winogrande*.csv"]), load_tokenizer(tokenizer)
    figures: dict[str, dict[str, Any]] = {}
    rows = []
    for name, blocks in benches.items():
        if blocks[0].kind != "winogrande":
            message = f"this is a {blocks[0].kind} file, and only Winogrande has two branches"
            remedy = "Name the Winogrande CSV."
            raise InputError(error("bench-kind", message, blocks[0].source.path, remedy=remedy))
        taken = [branch for block in blocks for branch in branches(block, tokenize)]
        figures[name] = {"questions": len(taken)}
        for branch in BRANCHES:
            members = [row for row, its in enumerate(taken) if its == branch]
            share = len(members) / len(taken)
            figures[name][branch] = {"questions": len(members), "share": share, "rows": members}
            rows.append((name, branch, str(len(members)), percent(share)))
    return Analysis(
        benches=figures,
        table=Table(("bench", "branch", "questions", "%"), rows),
        remark="after: only the text after the choice is scored. choice: the choice is too.",
    )

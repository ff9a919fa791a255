"""`bench overlap`: which questions also stand in a corpus or in another bench."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from genera_numeri.benches import overlap as searching
from genera_numeri.benches.prompts import bare_question
from genera_numeri.benches.tokenizer import load_tokenizer
from genera_numeri.findings import (
    Finding,
    InputError,
    error,
    listing,
    usage,
    warning,
)
from genera_numeri.render.table import Table
from genera_numeri.workflows.bench_inputs import Analysis, files_of, read_benches, row_in_bench


def bench_overlap(
    argument: str, against: Sequence[str], tokenizer: Path | None = None, ngram: int = 13
) -> Analysis:
    benches = read_benches([argument])
    own = {block.source.path.resolve() for blocks in benches.values() for block in blocks}
    corpus = [path for given in against for path in files_of(given, ["**/*"])]
    corpus = corpus or files_of(str(next(iter(benches.values()))[0].source.path.parent))
    if not (corpus := [path for path in corpus if path.resolve() not in own]):
        message = "there is nothing to search but the bench itself"
        raise usage(message, "Name a corpus or another bench.")
    units = searching.splitter(load_tokenizer(tokenizer) if tokenizer else None)
    tasks = (task for blocks in benches.values() for block in blocks for task in block.tasks)
    search = searching.Search(map(bare_question, tasks), units, ngram)
    findings = _scan(search, corpus)
    unit, found = "tokens" if tokenizer else "words", iter(search.shares())
    figures, rows = {}, []
    for name, blocks in benches.items():
        share_of = {
            row_in_bench(b, row): next(found) for b in blocks for row in range(len(b.tasks))
        }
        shares = [share for share in share_of.values() if share is not None]
        counts = {
            "questions": len(share_of),
            "too_short": len(share_of) - len(shares),
            "some": sum(share > 0 for share in shares),
            "half": sum(share >= 0.5 for share in shares),
            "whole": shares.count(1),
        }
        rows.append([name, *map(str, counts.values())])
        hits = [{"row": row, "share": share} for row, share in share_of.items() if share]
        method = {"ngram": ngram, "unit": unit, "against": [path.name for path in corpus]}
        figures[name] = {**counts, **method, "rows": hits}
    searched = f"{search.scanned:,} {unit} of {listing(path.name for path in corpus)}"
    return Analysis(
        findings=tuple(findings),
        benches=figures,
        table=Table(("bench", "questions", "too short", "some found", "half", "whole"), rows),
        remark=f"By runs of {ngram} {unit}, in {searched}. --json lists the rows.",
    )


def _scan(search: searching.Search, corpus: Sequence[Path]) -> list[Finding]:
    findings = []
    for path in corpus:
        before = search.scanned
        for document in searching.documents(path):
            search.scan(document)
        if search.scanned == before:
            findings.append(warning("corpus-empty", "this file holds no words", path))
    if not search.scanned:
        message = "the corpus holds no words, so finding nothing in it would prove nothing"
        raise InputError(error("corpus-unreadable", message, corpus[0], remedy="Check the path."))
    return findings

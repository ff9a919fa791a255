"""The benches that can be built by name. A new one is a converter and an entry here."""

from __future__ import annotations

import re
from dataclasses import dataclass

from genera_numeri.benches import converters, prompts
from genera_numeri.benches.converters import Reader, by_row
from genera_numeri.benches.origins import Origin
from genera_numeri.benches.own import read_own
from genera_numeri.benches.prompts import Form, Prompt
from genera_numeri.formats.bench_file import Kind


@dataclass(frozen=True)
class Development:
    """The first rows of a bench, kept as a subset in stored and in mixed order."""

    rows: int
    seed: int
    stored_sha256: str
    mixed_sha256: str
    """Both hashes are of the bench's usual form."""


@dataclass(frozen=True)
class Bench:
    name: str
    read: Reader
    origin: Origin | None = None
    rows: int | None = None
    """How many questions the pinned source has."""
    copies: tuple[str, ...] = ()
    """Patterns for what a copy of the source is called inside a folder, the likeliest first."""
    prompt: Prompt = prompts.PLAIN
    form: Form = "text"
    block: int = 0
    """Questions a file, or 0 for a single file."""
    kind: Kind = "multiple-choice"
    development: Development | None = None
    sha256: str | None = None
    """Of a pinned source that the engine reads as it is."""


def _parquet(repository: str, revision: str, split: str) -> Origin:
    return Origin(repository, revision, f"{split}-00000-of-00001.parquet")


_MMLU = ("cais/mmlu", "c30699e8356da336a370243923dbaf21066bb9fe")
_ARC = ("allenai/ai2_arc", "210d026faf9955653af8916fad021475a3f00453")

_ALL = (
    Bench(
        "mmlu",
        converters.read_mmlu,
        _parquet(*_MMLU, "all/test"),
        14_042,
        ("mmlu/test", "data/test"),
        prompts.BY_SUBJECT,
        "letter",
        block=2_000,
        development=Development(
            2_000,
            20261026,
            "af987cc3369c15f90df9f390def043fd9fa4787e075b3b2170ff697a9dabbc6a",
            "670239392841aa76ff4e48abae6205bb6cc6d86cfab7c55bf7b0bacab901b34e",
        ),
    ),
    Bench(
        "mmluval",
        converters.read_mmlu,
        _parquet(*_MMLU, "all/validation"),
        1_531,
        ("mmlu/val", "data/val"),
        prompts.BY_SUBJECT,
        block=500,
    ),
    Bench(
        "mmlu_pro",
        by_row(converters.mmlu_row),
        _parquet("TIGER-Lab/MMLU-Pro", "b189ec765aa7ed75c8acfea42df31fdae71f97be", "data/test"),
        12_032,
        ("mmlu[-_]pro/test*",),
        prompts.BY_SUBJECT,
        "letter",
    ),
    Bench(
        "arc_challenge",
        by_row(converters.ai2_row),
        _parquet(*_ARC, "ARC-Challenge/test"),
        1_172,
        ("arc/ARC-Challenge-[Tt]est*.jsonl", "ARC-Challenge/ARC-Challenge-Test.jsonl"),
    ),
    Bench(
        "arc_easy",
        by_row(converters.ai2_row),
        _parquet(*_ARC, "ARC-Easy/test"),
        2_376,
        ("arc/ARC-Easy-[Tt]est*.jsonl", "ARC-Easy/ARC-Easy-Test.jsonl"),
    ),
    Bench(
        "boolq",
        by_row(converters.boolq_row),
        _parquet("google/boolq", "35b264d03638db9f4ce671b711558bf7ff0f80d5", "data/validation"),
        3_270,
        ("boolq/dev.jsonl", "boolq/val*"),
        prompts.PASSAGE,
    ),
    Bench(
        "truthfulqa",
        by_row(converters.truthfulqa_row),
        _parquet(
            "truthfulqa/truthful_qa",
            "741b8276f2d1982aa3d5b832d3ee81ed3b896490",
            "multiple_choice/validation",
        ),
        817,
        ("truthfulqa/mc_task.json",),
        prompts.PRIMED,
    ),
    Bench(
        "openbookqa",
        by_row(converters.ai2_row),
        _parquet("allenai/openbookqa", "388097ea7776314e93a529163e0fea805b8a6454", "main/test"),
        500,
        ("openbookqa/test.jsonl", "openbookqa/test.tsv"),
        prompts.STEM,
    ),
    Bench(
        "piqa",
        converters.read_piqa,
        Origin(
            "ybisk/ybisk.github.io",
            "21edab439af693b961be2f069e8690a88d3b4e37",
            "piqa/data/valid.jsonl",
            ("piqa/data/valid-labels.lst",),
            on_hub=False,
        ),
        1_838,
        ("piqa/valid.jsonl", "piqa/dev.jsonl"),
    ),
    Bench(
        "hellaswag",
        converters.read_hellaswag,
        Origin(
            "klosax/hellaswag_text_data",
            "1105d370f8340eac3c63a91fd1fa58e8999f9505",
            "hellaswag_val_full.txt.bz2",
            on_hub=False,
        ),
        10_042,
        ("hellaswag/hellaswag_val_full.txt*", "hellaswag/hellaswag_val.jsonl"),
        kind="hellaswag",
        sha256="d572539320eb2050e858ca34b495bbe2103e3b3f1391a9c3bcdf215b0bb93bd1",
    ),
    Bench(
        "winogrande",
        converters.read_winogrande,
        Origin(
            "ikawrakow/winogrande-eval-for-llama.cpp",
            "93f7fb0697ca6cd2c7e5727dcba3b7200fa4014c",
            "winogrande-debiased-eval.csv",
        ),
        1_267,
        ("winogrande/winogrande-debiased-eval.csv", "winogrande/dev.jsonl"),
        kind="winogrande",
        sha256="6726173ef65ffdc4abb0d28b755375d288ffb3eb41633bd833288c411c8ebf7c",
    ),
)

BENCHES = {bench.name: bench for bench in _ALL}


def _squeezed(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


_SPELLINGS = {
    **{_squeezed(name): name for name in BENCHES},
    "truthfulqamc1": "truthfulqa",
    "obqa": "openbookqa",
}


def bench_named(name: str) -> Bench | None:
    """Case, hyphens and underscores do not matter: `ARC-Challenge` is `arc_challenge`."""
    return BENCHES.get(_SPELLINGS.get(_squeezed(name), ""))


def bench_of_file(name: str) -> Bench | None:
    """The bench that a file is named after: the longest name wins, so `mmlu_pro` is not `mmlu`."""
    matches = [spelling for spelling in _SPELLINGS if spelling in _squeezed(name)]
    return bench_named(max(matches, key=len)) if matches else None


def own_bench(name: str) -> Bench:
    return Bench(name, read_own)

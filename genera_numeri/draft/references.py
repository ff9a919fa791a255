"""Sort models into groups by their names, each with the reference that it was made from."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from genera_numeri.draft.grouping import reference_rank

Phrase = tuple[str, ...]
Name = tuple[Phrase, ...]
"""The words that tell a model from the others. A phrase is words that stand together."""

_PLAIN = frozenset(
    {"f32", "fp32", "float32", "bf16", "bfloat16", "f16", "fp16", "float16", "16bit", "w16a16"}
    | {"baseline", "baselines", "reference", "ref", "original", "orig", "teacher", "parent"}
    | {"unquantized", "unquantised", "noquant", "uncompressed", "unpruned", "vanilla", "control"}
)
"""Words that mark an unchanged model."""
_LIKELY = _PLAIN | {"base", "dense", "full", "precision", "fp", "none", "no", "quant", "model"}
_NEVER_ALONE = frozenset({"quant", "model", "no", "precision"})
_CHANGED = re.compile(r"(?i)w[1-8](?:a\d+)?(?:g\d+)?|[1-8]bits?|(?:int|nf|fp)[1-8]|kv")
"""Words of a method, which no base model has in its name."""


@dataclass(frozen=True)
class ModelGroup:
    reference: Name | None
    """None where it is missing."""
    base: Name
    """The phrases that its members share with the reference."""
    members: tuple[Name, ...]


def find_groups(
    names: Sequence[Name], single: Collection[Name] = (), hint: Sequence[str] = ()
) -> list[ModelGroup]:
    """The first grouping that covers every model, else one that covers most, else none.

    `single` are the models without repeats, and `hint` the words of a reference that was named.
    """
    marked = [_grouped(names, bases, single) for bases in _by_marker(names, hint)]
    others = (_grouped(names, bases, single) for bases in _by_shape(names, single))

    def covered(groups: Sequence[ModelGroup]) -> int:
        return sum(1 + len(group.members) for group in groups)

    for groups in (*marked, *filter(_is_regular, others)):
        if covered(groups) == len(names):
            return groups
    most = max(marked, key=covered, default=[])
    groups = [*most, *_without_reference(names, most)]
    found = sum(len(group.members) + bool(group.reference) for group in groups)
    return groups if 3 * found >= 2 * len(names) else []


def are_crossed(names: Sequence[Phrase]) -> bool:
    """Whether names cross two factors, as llama-sft, llama-dpo, qwen-sft and qwen-dpo do."""
    heads: dict[Phrase, set[Phrase]] = {}
    for name in names:
        for at in range(1, len(name)):
            heads.setdefault(name[at:], set()).add(name[:at])
    for own in {frozenset(own) for own in heads.values() if 1 < len(own) <= len(names) / 2 + 1}:
        tails = Counter(n[at:] for n in names for at in range(1, len(n)) if n[:at] in own)
        shared = [count for count in tails.values() if count > 1]
        if len(shared) > 1 and tails.total() >= len(names) and 3 * sum(shared) >= 2 * len(names):
            return True
    return False


def _is_regular(groups: Sequence[ModelGroup]) -> bool:
    """Whether all groups have a method in common, as names that only look alike would not."""
    methods = [{_words(name) - _words(group.base) for name in group.members} for group in groups]
    return bool(methods and set.intersection(*methods))


def _without_reference(names: Sequence[Name], groups: Sequence[ModelGroup]) -> Iterator[ModelGroup]:
    """Group the remaining models that have a method of the others, by the rest of their names."""
    placed = {name for group in groups for name in (group.reference, *group.members)}
    methods = {_words(name) - _words(group.base) for group in groups for name in group.members}
    members: dict[Name, list[Name]] = {}
    for name in (name for name in names if name not in placed):
        if method := max((own for own in methods if own < _words(name)), key=len, default=None):
            members.setdefault(_kept(name, (_words(name) - method).__contains__), []).append(name)
    return (ModelGroup(None, base, tuple(own)) for base, own in members.items())


def _words(name: Name) -> frozenset[str]:
    return frozenset(word for phrase in name for word in phrase)


def find_phrase(name: Name, phrase: Phrase) -> Iterator[tuple[int, int]]:
    """Each place of these words in a name: the number of its phrase, and that of the first word."""
    for row, own in enumerate(name):
        starts = range(len(own) - len(phrase) + 1)
        yield from ((row, at) for at in starts if own[at : at + len(phrase)] == phrase)


def _kept(name: Name, keep: Callable[[str], bool]) -> Name:
    return tuple(tuple(words) for own in name for kept, words in groupby(own, keep) if kept)


def _by_marker(names: Sequence[Name], hint: Sequence[str]) -> Iterator[dict[Name, Name]]:
    """Possible references, each with its base: its name without the words that mark it."""

    def marked(words: Collection[str]) -> dict[Name, Name]:
        return {
            name: _kept(name, lambda word: word.lower() not in words)
            for name in names
            if any(w.lower() in words and w.lower() not in _NEVER_ALONE for p in name for w in p)
            or any([w.lower() for w in p[-2:]] == ["no", "quant"] and "no" in words for p in name)
        }

    present = {word.lower() for name in names for phrase in name for word in phrase}
    named = present.intersection(hint)
    hinted = {
        n: base for n, base in marked(hint).items() if named <= set(map(str.lower, _words(n)))
    }
    if len(hinted) > 1:
        yield hinted
    # A folder of that name says more than a word in the name of a base, such as Qwen3-8B-Base.
    by_phrase = {n: tuple(p for p in n if not _LIKELY.issuperset(map(str.lower, p))) for n in names}
    likely = marked(_LIKELY)
    yield {name: by_phrase[name] for name in likely if by_phrase[name] != name}
    yield marked(_PLAIN)
    yield likely
    yield from (
        marked([word]) for word in sorted(present & _LIKELY, key=lambda w: (reference_rank(w), w))
    )
    # The word may also be part of a base's own name, as in Qwen3-8B-Base-base.
    yield {n: (*n[:-1], n[-1][:-1]) for n in likely if len(n[-1]) > 1 and n[-1][-1] in _LIKELY}
    yield marked(["q8_0"]) if not present & _PLAIN else {}


def _by_shape(names: Sequence[Name], single: Collection[Name]) -> Iterator[dict[Name, Name]]:
    """Possible references with no telling word: run only once, or named by their base alone."""
    words = {name: _words(name) for name in names}
    repeated = {word for name in names if name not in single for word in words[name]}
    yield {
        name: _kept(name, repeated.__contains__) for name in names if name in single and repeated
    }
    yield {n: n for n in names if not any(other < words[n] for other in words.values())}


def _grouped(
    names: Sequence[Name], bases: Mapping[Name, Name], single: Collection[Name]
) -> list[ModelGroup]:
    """Give each model to the reference whose base it has the most of. Empty if none has one."""

    def size(name: Name) -> int:
        return sum(map(len, name))

    def rank(name: Name) -> tuple[int, bool, int]:
        return reference_rank(" ".join(map(" ".join, name))), name not in single, size(name)

    references: dict[Name, Name] = {}
    for name in sorted(bases, key=rank):
        references.setdefault(bases[name], name)
    # Beside `llama-fp16`, the marker in `llama-w4-kv-fp16` belongs to a method.
    words, outermost = {base: _words(base) for base in references}, 0
    for one, own in words.items():
        added = [own - less for b, less in words.items() if less < own and len(b) == len(one)]
        outermost += not added
        if any(_CHANGED.fullmatch(word) for more in added for word in more):
            del references[one]
    if 2 * outermost > len(names) + 1:
        return []
    members: dict[Name, list[Name]] = {base: [] for base in sorted(references, key=size)[::-1]}

    def home(name: Name) -> Name | None:
        fits = (b for b in members if all(any(find_phrase(name, phrase)) for phrase in b))
        return next((b for b in fits if size(b) < size(name) and references[b] != name), None)

    leaders = set(references.values())
    for name in names:
        if name not in leaders and (base := home(name)) is not None:
            members[base].append(name)
    # `llama-awq-fp16` has a marker too, but nothing was made from it.
    for base in [base for base, own in members.items() if not own]:
        if (other := home(references[base])) is not None and members[other]:
            members[other].append(references[base])
            del members[base]
    groups = [ModelGroup(references[base], base, tuple(own)) for base, own in members.items()]
    return groups if any(group.members for group in groups) else []

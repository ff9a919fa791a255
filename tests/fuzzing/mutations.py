"""Ways to damage a file. Each takes a generator and the bytes, and gives new bytes."""

import re

LONG = 30_000
"""A reader that is quadratic in a run of this length takes seconds."""

NUMBERS = [
    *b"0 1 -1 -0.0 2 0.5 100 101 65536 2147483648 9007199254740993 18446744073709551616".split(),
    *b"1e308 -1e308 1e999 1e-320 1e-999 nan NaN inf Infinity 1,5 1.000,5 0x10 1_0".split(),
    *(text.encode() for text in ("", "٣", "²", "−1", "9" * 30, "9" * 400, "9" * 5000)),
    b"0." + b"0" * 400 + b"1",
]
VALUES = [
    *b'null true "" " " "." ".." "/" "*" "**" "[" "{}" "{model}" "a.b" "0:0" "nan"'.split(b" "),
    *b'[] {} [[]] [null] [""] [1,2] [[1,2]] {"a":1} {a=1} "\\u0000" "\\ud800" "\\n"'.split(),
    *NUMBERS,
    b'"' + b"x" * 5000 + b'"',
    b"[" * 500 + b"]" * 500,
    b"[" * 20_000 + b"]" * 20_000,
    b'{"a":' * 5000 + b"1" + b"}" * 5000,
]
PIECES = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"#$%'(),-./:;<=>[\\]_`{|}\x1b\x7f\x80\xff"),
    *(text.encode() for text in ("\ufeff", "\u2028", "\u0085", "é", "İ", "±", "\x1b[31m")),
]
_NUMBER = re.compile(rb"\d+(?:\.\d+)?")
_VALUE = re.compile(rb'(?<=[:=\[,] )(?:"[^"\n]*"|[\w.-]+|\[[^\[\]]*\]|\{[^{}]*\})|"[^"\n]*"')
_WORD = re.compile(rb"[\w.]+")


def _replace(rng, data, pattern, choices):
    spans = [match.span() for match in pattern.finditer(data)] or [(0, 0)]
    start, end = rng.choice(spans)
    return data[:start] + rng.choice(choices) + data[end:]


def _place(rng, data):
    """Anywhere, and often where a word or a line starts."""
    at = rng.randint(0, len(data))
    return rng.choice([at, at, data.rfind(b" ", 0, at) + 1, data.rfind(b"\n", 0, at) + 1])


def number(rng, data):
    return _replace(rng, data, _NUMBER, NUMBERS)


def value(rng, data):
    return _replace(rng, data, _VALUE, VALUES)


def word(rng, data):
    return _replace(rng, data, _WORD, _WORD.findall(data) or [b""])


def everywhere(rng, data):
    """The same change in every row gets past the checks that hold rows against each other."""
    old = rng.choice(_NUMBER.findall(data) or [b"0"])
    return re.sub(rb"\b%s\b" % re.escape(old), rng.choice(NUMBERS), data)


def piece(rng, data):
    at = _place(rng, data)
    return data[:at] + rng.choice(PIECES) + data[at + rng.randint(0, 1) :]


def integer(rng, data):
    at, width = rng.randint(0, len(data)), rng.choice([1, 4, 8])
    chosen = rng.choice([0, 1, 9, rng.getrandbits(8 * width), 1 << 8 * width - 1, -1])
    return data[:at] + (chosen % 256**width).to_bytes(width, "little") + data[at + width :]


def cut(rng, data):
    start, end = sorted((_place(rng, data), _place(rng, data)))
    return rng.choice([data[:start], data[end:], data[:start] + data[end:]])


def line(rng, data):
    lines = data.split(b"\n")
    taken = lines.pop(rng.randrange(len(lines)))
    for _ in range(rng.randint(0, 2)):
        lines.insert(rng.randint(0, len(lines)), taken)
    return b"\n".join(lines)


def long_run(rng, data):
    at = _place(rng, data)
    unit = rng.choice([data[at : at + rng.choice([1, 1, 2, 5, 20])], rng.choice(PIECES), b" "])
    end = rng.choice([b"", b"x"])
    return data[:at] + unit * (LONG // max(len(unit), 1)) + end + data[at:]


def encoding(rng, data):
    codec = rng.choice(["utf-16", "utf-16-be", "utf-32", "utf-8-sig", "latin-1"])
    text = data.decode(errors="replace").replace("\n", rng.choice(["\n", "\r\n", "\r"]))
    return text.encode(codec, "replace")


_USUAL = [number, value, word, everywhere, piece, integer, cut, line, long_run, encoding]
_WEIGHTS = [5, 5, 3, 2, 2, 2, 1, 2, 3, 0.3]


def mutate(rng, data):
    """One change most often, since the first fault hides those behind it."""
    for change in rng.choices(_USUAL, _WEIGHTS, k=rng.choice([1, 1, 1, 2, 3])):
        data = change(rng, data) if len(data) < 4 * LONG else data
    return data

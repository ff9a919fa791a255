import pytest
from hypothesis import given
from hypothesis import strategies as st

from genera_numeri.formats.numerals import parse_numeral


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("−1,5", None, -1.5),
        ("0,123", None, 0.123),
        ("1.234,5", None, 1234.5),
        ("16,765,824", None, 16765824),
        ("1 234,5 %", None, 1234.5),
        ("2e−3", None, 0.002),
        ("14.042", ",", 14042),
        ("14.042", ".", 14.042),
    ],
)
def test_numerals(text, decimal, value):
    assert parse_numeral(text, decimal) == value


@pytest.mark.parametrize(
    ("text", "decimal", "message"),
    [
        ("1,234", None, "'1,234' may have a decimal mark or a thousands mark"),
        ("1,5", ".", "'1,5' is not a number with '.' as its decimal mark"),
        ("nan", None, "'nan' is not a number"),
        ("1e999", None, "'1e999' is too large"),
    ],
)
def test_refusals(text, decimal, message):
    with pytest.raises(ValueError) as failure:
        parse_numeral(text, decimal)
    assert str(failure.value) == message


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(".,"))
def test_what_python_prints_reads_back(value, mark):
    assert parse_numeral(repr(value).replace(".", mark), mark) == value

from hypothesis import given
from hypothesis import strategies as st

from genera_numeri.render import escape
from genera_numeri.render.table import Table

NAME = r"a_b & 50% #1 \input{x} <script> =1+1"
TABLE = Table(["Model", "Diff"], [[NAME, "-0.53"], ["=1+1", "12.00"]])


def test_latex():
    assert TABLE.latex().split("\n")[4] == (
        r"a\_b \& 50\% \#1 \textbackslash{}input\{x\} \textless{}script\textgreater{} =1+1"
        r" & \ensuremath{-}0.53 \\"
    )


def test_markdown():
    assert TABLE.markdown().split("\n")[2] == (
        r"| a_b &amp; 50% \#1 \\input{x} &lt;script&gt; =1+1 | -0.53 |"
    )


def test_tsv_disarms_a_formula_and_keeps_a_negative_number():
    assert TABLE.tsv() == f"Model\tDiff\n{NAME}\t-0.53\n'=1+1\t12.00"


def test_the_terminal_gets_no_control_character():
    assert escape.terminal("a\x1b[2J\n\u202eè") == r"a\x1b[2J\n\u202eè"


@given(st.text())
def test_no_cell_adds_a_row_or_a_column(cell):
    table = Table(["a", "b"], [[cell, "1"]])
    assert [len(line.split("\t")) for line in table.tsv().splitlines()] == [2, 2]
    assert len(table.terminal().splitlines()) == len(table.markdown().splitlines()) == 3
    assert table.latex().replace(r"\&", "").count("&") == 2

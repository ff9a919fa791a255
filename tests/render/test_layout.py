import re
import shutil
import statistics
from pathlib import Path

import pytest
from scipy import stats

from genera_numeri.findings import InputError
from genera_numeri.render.displays.tables import table_of
from genera_numeri.study.compute import compute
from genera_numeri.study.study import open_study
from tests import grids

PUBLISHED = Path(__file__).parent / "published"
SEEDED = """format = 1
bootstrap.resamples = 200
[grid]
paths = ["results/{base}/{method=fp16}", "results/{base}/{method}-w{bits}/seed{repeat}"]
reference.method = "fp16"
repeats = "seeds"
levels.method = { fp16 = "FP16", awq = "AWQ", gptq = "GPTQ" }
[benches]
arc = { task = "arc" }
piqa = { task = "piqa" }
[suites.avg]
benches = ["arc", "piqa"]
"""
PLAIN = """format = 1
[grid]
paths = "{base}-{method}.json"
reference.method = "fp"
[benches.ppl]
columns = { score = { ppl = "/ppl" }, higher_is_better = false }
[benches.qa]
columns = { score = { acc = "/acc" }, unit = "%" }
"""
RESULTS = {
    "a-fp": (8.0, 70.0),
    "a-x": (10.0, 71.004),
    "a-y": (7.0, 71.001),
    "b-fp": (4.0, 80.0),
    "b-x": (5.0, 60.0),
    "b-y": (6.0, 75.0),
}


@pytest.fixture
def plain(tmp_path):
    for name, (ppl, acc) in RESULTS.items():
        (tmp_path / f"{name}.json").write_text(f'{{"ppl": {ppl}, "acc": {acc}}}')
    return tmp_path


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    return grids.write_grid(tmp_path_factory.mktemp("seeded"))


def table(folder, fields, start=PLAIN):
    (folder / "numbers.toml").write_text(f"{start}[tables.t]\n{fields}\n")
    study = open_study(folder)
    return table_of(study, compute(study), study.config.tables["t"], "t")


def cells(markdown):
    rows = [line.strip("|").split("|") for line in markdown.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in row] for row in (rows[0], *rows[2:])]


def shown(*arguments):
    return cells(table(*arguments).markdown())


def runs(base, method, task):
    return [grids.score(base, method, seed, task) for seed in grids.SEEDS]


def test_an_average_of_another_metric_than_its_column_says_so(plain):
    start = PLAIN.replace('{ acc = "/acc" }', '{ acc = "/acc", other = "/ppl" }')
    start += '[benches.qb]\ncolumns = { score = { acc = "/acc" }, unit = "%" }\n'
    start += '[suites.avg]\nbenches = ["qa", "qb"]\n'
    assert "counts" not in table(plain, "", start).markdown()
    start += 'metrics.qa = "other"\n'
    assert "avg counts qa by other, unlike this table." in table(plain, "", start).markdown()
    assert "counts" not in table(plain, 'benches = ["qb", "avg"]', start).markdown()


def test_a_column_takes_the_reference_of_the_bench_that_it_names(plain):
    start = PLAIN + 'reference = "a_x"\n'
    fields = 'benches = ["qa"]\ncolumns = [{ value = "qa - qa.{reference}.acc", digits = 3 }]'
    rows = shown(plain, fields, start)[1:]
    assert [float(row[2]) for row in rows] == [round(q - 71.004, 3) for _, q in RESULTS.values()]


def test_differences_from_two_references_are_not_tested_against_each_other(seeded):
    with pytest.raises(InputError, match="other references"):
        table(seeded, 'cell = "diff"\nbold = { rule = "not-worse", within = [] }', SEEDED)


def test_a_further_column_of_p_sorts_smallest_first(seeded):
    column = '{ key = "arc.{model}.vs.{reference}.p", label = "p" }'
    rows = shown(seeded, f'benches = ["arc"]\ncolumns = [{column}]\nsort = "p"', SEEDED)
    found = [float(row[2]) for row in rows[1:5]]
    assert found == sorted(set(found))


def test_factors_on_both_axes_with_the_change_from_each_reference(plain):
    fields = 'benches = ["ppl"]\nrows = "base"\ncolumns = "method"\ncell = ["score", "change"]'
    assert shown(plain, fields + "\ndigits = 1\nbold = true") == [
        ["Base", "fp", "x", "y"],
        ["a", "8.0", "10.0 (+25.0 %)", "**7.0** (-12.5 %)"],
        ["b", "**4.0**", "5.0 (+25.0 %)", "6.0 (+50.0 %)"],
    ]


def test_row_groups_are_sorted_and_bold_by_each_direction_with_ties(plain):
    made = table(plain, 'rows = ["base", "method"]\nsort = "ppl"\nbold = "best"\ndigits = 1')
    assert cells(made.markdown())[1:] == [
        ["a", "y", "**7.0**", "**71.0**"],
        ["", "fp", "8.0", "70.0"],
        ["", "x", "10.0", "**71.0**"],
        ["b", "fp", "**4.0**", "**80.0**"],
        ["", "x", "5.0", "60.0"],
        ["", "y", "6.0", "75.0"],
    ]
    assert made.latex().count(r"\midrule") == 2
    assert made.tsv().splitlines()[2] == "a\tfp\t8.0\t70.0"


@pytest.mark.parametrize(
    ("bold", "expected"),
    [
        ("{ reference = false }", ["a_y", "b_x"]),
        ("{ within = [] }", ["b_fp"]),
        ('{ within = ["method"] }', ["b_fp", "b_x", "b_y"]),
    ],
)
def test_who_competes(plain, bold, expected):
    assert [row[0] for row in table(plain, f"bold = {bold}").rows if row[1].bold] == expected


def test_sorting_is_by_the_unrounded_value(plain):
    rows = shown(plain, 'sort = "qa"\norder = "ascending"\nwhere.base = "a"')
    assert [row[0] for row in rows[1:]] == ["a_fp", "a_y", "a_x"]


def test_with_every_dimension_in_the_rows_one_column_is_left(plain):
    rows = shown(plain, 'rows = ["bench", "model"]\nsort = "score"\ndigits = 0')
    assert rows[0] == ["Bench", "Model", "Score"]
    assert (rows[1], rows[7]) == (["ppl (ppl)", "b_fp", "4"], ["qa", "b_fp", "80"])


def test_grouped_headers_and_their_transpose(plain):
    made = table(plain, 'rows = "method"\ncolumns = ["base", "bench"]')
    assert made.spans == [[("", 1), ("a", 2), ("b", 2)]]
    assert r"\cmidrule(lr){2-3} \cmidrule(lr){4-5}" in made.latex()
    assert cells(made.markdown())[0] == ["Method", "a ppl (ppl)", "a qa", "b ppl (ppl)", "b qa"]
    turned = table(plain, 'rows = "method"\ncolumns = ["base", "bench"]\ntranspose = true')
    assert turned.header == ("Base", "Bench", "fp", "x", "y")
    assert turned.rows[3] == ["b", "qa", *(row[4] for row in made.rows)]


def test_computed_columns(plain):
    columns = (
        '{ value = "qa / ppl", label = "Yield", better = "higher" }, { value = "2 * Yield" },'
        '{ value = "qa.diff" }, { key = "ppl.{model}.vs.{reference}.ppl.ratio" }'
    )
    rows = shown(plain, f'where.base = "b"\ncolumns = [{columns}]\nsort = "Yield"\nbold = true')
    assert [row[3:] for row in rows[1:]] == [
        ["**20.00**", "40.00", "–", "–"],
        ["12.50", "25.00", "-5.00", "1.500"],
        ["12.00", "24.00", "-20.00", "1.250"],
    ]
    across = 'benches = ["qa"]\nrows = "base"\ncolumns = ["method", { value = "y - x" }]'
    assert shown(plain, across)[2][-1] == "15.00"


def test_pending_missing_and_cross_build_cells_stay_marked(plain):
    (plain / "b-y.json").unlink()
    start = PLAIN.replace("[benches.qa]", 'pending = ["b_y"]\n[benches.qa]\nwithout = ["*y"]')
    start += (
        '[builds.old]\n[builds.new]\n[models.a_fp]\nbuild = "old"\n[models.a_x]\nbuild = "new"\n'
    )
    fields = 'cell = ["score", "diff"]\ndigits = 0\nbold = true\ncolumns = [{ value = "2 * ppl" }]'
    made = table(plain, fields, start)
    rows = {name: rest for name, *rest in cells(made.markdown())}
    assert rows["a_x"] == ["10 (+2)†", "**71** (+1)†", "20.00†"]
    assert rows["b_y"] == [r"\[pending\]", "–", r"\[pending\]"]
    assert rows["b_fp"][:2] == ["4", "**80**"]
    assert made.has_pending
    assert made.latex().count("% WARNING") == 2


def test_means_deviations_and_averages_under_their_suite(seeded):
    made = table(seeded, 'rows = ["base", "method"]\ncolumns = ["suite", "bench"]', SEEDED)
    assert (made.spans, made.header[2:]) == ([[("", 2), ("avg", 3)]], ("arc", "piqa", "Average"))
    arc, piqa = (runs("qwen", "gptq", task) for task in grids.TASKS)
    means = [(a + b) / 2 for a, b in zip(arc, piqa, strict=True)]
    assert [str(cell) for cell in made.rows[5][2:]] == [
        f"{statistics.mean(own):.2f} ± {statistics.stdev(own):.2f}" for own in (arc, piqa, means)
    ]


def test_bold_for_all_that_are_not_shown_to_be_worse(seeded):
    made = table(seeded, 'bold = { rule = "not-worse", reference = false }', SEEDED)
    for base, rows in (("llama", made.rows[1:3]), ("qwen", made.rows[4:6])):
        for place, task in enumerate(grids.TASKS, 1):
            sides = [runs(base, method, task) for method in grids.METHODS]
            close = stats.ttest_ind(*sides, equal_var=False).pvalue >= 0.05
            assert [row[place].bold for row in rows] == [
                close or sum(own) == max(map(sum, sides)) for own in sides
            ]
    made = table(seeded, 'bold = "not-worse"', SEEDED)
    assert [row[1].bold for row in made.rows[:3]] == [True, False, False]


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ('rows = "bse"', "no dimension is named 'bse'"),
        ('rows = "base"', "a_fp and a_x fall in the same cell"),
        ('columns = ["base", "{base}-{method}"]', "'base' is used twice"),
        ('where.method = "z"', "no level of method is named 'z'"),
        ('labels.base = "B"', "no dimension of this table is named 'base'"),
        ('cell = "chnage"', "no statistic is named 'chnage'"),
        ('cell = ["score", "sd"]', "no result in this table has 'sd'"),
        ("digits.change = 1", "no statistic of this table is named 'change'"),
        ('sort = "q"', "no column is named 'q'"),
        ('bold = "top"', "no rule is named 'top'"),
        ('bold = "not-worse"', "ppl has no test"),
        ('bold.within = ["base", "method"]', "no two numbers in this table compete"),
        ('columns = [{ value = "qa.diff + pl" }]', "no number has the key 'pl'"),
        ('columns = [{ value = "1 / (ppl - 8)" }]', "in the row a_fp: it divides by zero"),
        ('columns = [{ value = "qa > 1" }]', "not a number"),
        ('columns = [{ label = "x" }]', "needs one of `key` and `value`"),
    ],
)
def test_a_wrong_field_is_an_error_at_its_line(plain, field, message):
    with pytest.raises(InputError) as failure:
        table(plain, field)
    (finding,) = failure.value.findings
    assert message in finding.message
    assert finding.line == PLAIN.count("\n") + 2


def test_a_card_and_the_report_show_the_layout(cli, plain):
    table(plain, 'rows = "method"\ncolumns = "base"\ncell = ["score", "change"]\nbold = true')
    (card := plain / "README.md").write_text("<!--gn table=t--><!--/gn-->\n")
    assert cli("card", "update", card).code == cli("card", "check", card).code == 0
    assert "**71.00** (+1.4 %)" in card.read_text()
    card.write_text(card.read_text().replace("**71.00**", "71.00", 1))
    assert cli("card", "check", card).code == 1
    cli("report", plain, "--out", plain / "report.html")
    page = (plain / "report.html").read_text()
    assert "<b>71.00</b><small> (+1.4 %)</small>" in page
    assert 'colspan="2" class="span named">a<' in page


def published(cli, shared, folder, name, logs, most_lines):
    source = shared / "data/public/repos" / name
    shutil.copytree(source / logs, folder / logs)
    text = (PUBLISHED / f"{name}.toml").read_text()
    assert len(text.splitlines()) <= most_lines
    (folder / "numbers.toml").write_text(text)
    assert cli("numbers", folder).code == 0
    (made,) = folder.glob("out/tables/*.tsv")
    return source, [line.split("\t") for line in made.read_text().splitlines()]


def test_the_leaderboard_of_stablelm(cli, shared, tmp_path):
    source, made = published(cli, shared, tmp_path, "stablelm", "evals", 40)
    header, *rows = cells("\n".join((source / "README.md").read_text().splitlines()[65:88]))
    assert [own.split(" (")[0] for own in made[0]] == [
        own.split(" (")[0].replace("<br>", " ") for own in header
    ]
    assert len(rows) == 21
    assert made[1:] == [[cell.split()[0].strip("*") for cell in row] for row in rows]


def test_the_perplexities_of_kv_cache(cli, shared, tmp_path):
    source, made = published(cli, shared, tmp_path, "kv-cache", "results", 60)
    lines = (source / "paper/tables/main_ppl.tex").read_text().splitlines()
    typed = [
        re.sub(r"\\small|\\textbf|[\\{} ]", "", line).split("&") for line in lines if "&" in line
    ]
    header, *rows = ([row[0], *row[2:]] for row in typed)
    assert [own.replace(" ", "") for own in made[0]] == [own.replace("-", "") for own in header]
    # The paper prints a word in place of each perplexity over 1,000.
    assert rows == [
        [name, *("collapse" if float(c.split()[0]) > 1000 else c.replace(" ", "") for c in rest)]
        for name, *rest in made[1:]
    ]

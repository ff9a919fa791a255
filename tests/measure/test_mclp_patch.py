import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genera_numeri.findings import InputError
from genera_numeri.measure.mclp_patch import insert_mclp
from tests.conftest import need
from tests.measure.llama_tree import PERPLEXITY

PATH = Path("perplexity.cpp")
RUNNING = r'LOG("%d\t%.8lf\n", n_done, 100.*n_correct/n_done);'
BEFORE_THE_LOGGER = (
    PERPLEXITY.replace("#define LOG", "//")
    .replace(" LOG(", " printf(")
    .replace(" LOG_INF(", " fprintf(stderr, ")
)


@pytest.mark.parametrize("text", [PERPLEXITY, BEFORE_THE_LOGGER], ids=["LOG", "printf"])
def test_the_compiled_lines_print_mclp(tmp_path, text):
    need(shutil.which("c++"), "needs a C++ compiler")
    (tmp_path / PATH).write_text(insert_mclp(text, PATH).text)
    subprocess.run(["c++", "-std=c++11", "-Wall", "-Werror", PATH], cwd=tmp_path, check=True)
    run = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True, check=True)
    # First: two right labels, and -0.1 as a float32. Then: no right label, and a count of 0.
    assert run.stdout.splitlines() == [
        "1\t100.00000000",
        "MCLP\t0\t1\t1\t3\t-2\t-0.100000001\t-4\t2\t1\t1",
        "2\t50.00000000",
        "MCLP\t1\t-1\t0\t2\t-9\t-inf\t0\t1",
    ]
    assert run.stderr.splitlines()[1] == (
        "multiple_choice_score : per-question lines: MCLP<TAB>index<TAB>gold<TAB>chosen<TAB>n"
        "<TAB>n mean log-probs<TAB>n token counts"
    )


def test_no_line_is_changed_or_removed():
    patched = iter(insert_mclp(PERPLEXITY, PATH).text.splitlines())
    assert all(line in patched for line in PERPLEXITY.splitlines())


def test_crlf_gives_the_same_lines():
    assert insert_mclp(PERPLEXITY.replace("\n", "\r\n"), PATH) == insert_mclp(PERPLEXITY, PATH)


def test_a_source_that_prints_mclp_is_left_alone():
    once = insert_mclp(PERPLEXITY, PATH)
    twice = insert_mclp(once.text, PATH)
    assert (twice.text, twice.sha256) == (once.text, None)


def test_mclp_in_a_comment_is_not_printing_it():
    assert insert_mclp('// LOG("MCLP\\t%d");\n' + PERPLEXITY, PATH).sha256


def test_a_fork_that_normalizes_otherwise_is_refused():
    with pytest.raises(InputError) as failure:
        insert_mclp(PERPLEXITY.replace("log_prob / count", "log_prob / characters"), PATH)
    assert str(failure.value) == (
        "perplexity.cpp:14: the MCLP lines do not fit this version of llama.cpp: "
        "multiple_choice_score differs in the mean log-probability. Check out another commit "
        "(f5e6915 is known to fit), or measure with a stock build, which records right or wrong "
        "only."
    )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("void multiple_choice_score", "void other", "it has no function"),
        (RUNNING, f"// {RUNNING}", "differs in the running accuracy line"),
        (RUNNING, RUNNING * 2, "in several places"),
        ("> logprob_max_val", ">= logprob_max_val", "differs in the choice of the first maximum"),
    ],
)
def test_other_misfits(old, new, cause):
    with pytest.raises(InputError, match=cause):
        insert_mclp(PERPLEXITY.replace(old, new), PATH)


@given(st.integers(0, len(PERPLEXITY)), st.integers(0, 30), st.text('"/*\\\n}a ', max_size=5))
def test_a_damaged_source_is_patched_once_or_refused(start, length, noise):
    try:
        patch = insert_mclp(PERPLEXITY[:start] + noise + PERPLEXITY[start + length :], PATH)
    except InputError as failure:
        codes = [finding.code for finding in failure.findings]
    else:
        assert patch.text.count('"MCLP\\t') == 1
        return
    assert codes == ["mclp-does-not-fit"]

import pytest

from genera_numeri.bundle.paths import bundle_path, matches


@pytest.mark.parametrize("listed", ["", ".", "/etc/x", "../x", "a/../../x", "C:/x", "a\0b"])
def test_paths_that_leave_the_bundle(listed):
    assert bundle_path(listed) is None


def test_a_path_has_one_spelling():
    assert bundle_path("./logs//a..b/./c") == "logs/a..b/c"


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [
        ("logs", "logs/a/b.log", True),
        ("logs/", "logs/a", True),
        ("logs", "logs2/a", False),
        ("logs", "old/logs/a", False),
        ("*.gguf", "a/b.gguf", False),
        ("**/*.gguf", "b.gguf", True),
        ("**/*.gguf", "a/b/c.gguf", True),
        ("a/**/c", "a/b/d", False),
        ("run[1].log", "run[1].log", True),
        ("**/" * 50 + "x", "a/" * 50 + "y", False),
    ],
)
def test_patterns(pattern, name, expected):
    assert matches(name, [pattern]) is expected


def test_a_folder_is_entered_only_if_something_below_could_match():
    assert matches("paper", ["paper/*.tex"], or_below=True)
    assert not matches("src", ["paper/*.tex"], or_below=True)

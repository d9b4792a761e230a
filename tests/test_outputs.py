"""A command's files replace nothing that would be lost."""

import pytest

import fastpmdp as fp
from fastpmdp import outputs


def write(folder, inputs=(), earlier=(), **files):
    with outputs.writing(folder, list(files), inputs, earlier) as draft:
        for name, text in files.items():
            (draft / name).write_text(text)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_each_set_that_differs_is_kept_whole(tmp_path):
    for text in "1123":
        write(tmp_path, a=text, b="same")
    kept = {"earlier/1/a": "1", "earlier/1/b": "same", "earlier/2/a": "2", "earlier/2/b": "same"}
    assert contents(tmp_path) == kept | {"a": "3", "b": "same"}
    assert {path.name for path in tmp_path.iterdir()} == {"a", "b", "earlier"}


def test_an_input_is_neither_replaced_nor_moved_under_any_name(tmp_path):
    write(tmp_path, a="input", b="old")
    (tmp_path / "link").symlink_to(tmp_path / "a")
    with pytest.raises(fp.InputError, match="which this command reads"):
        write(tmp_path, [tmp_path / "link"], a="new")
    write(tmp_path, [tmp_path / "link"], ["a"], b="new")
    assert contents(tmp_path) == {"a": "input", "link": "input", "b": "new", "earlier/1/b": "old"}


def test_a_call_that_fails_before_it_writes_moves_nothing(tmp_path):
    write(tmp_path, a="old")
    with pytest.raises(KeyboardInterrupt), outputs.writing(tmp_path, ["a"]):
        raise KeyboardInterrupt
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_two_calls_at_once_both_survive(tmp_path):
    with outputs.writing(tmp_path, ["a"]) as draft:
        (draft / "a").write_text("slow")
        write(tmp_path, a="quick")
    assert contents(tmp_path) == {"a": "slow", "earlier/1/a": "quick"}


def test_a_folder_is_not_replaced_by_a_file(tmp_path):
    (tmp_path / "a").mkdir()
    with pytest.raises(fp.InputError, match="it is a folder"):
        write(tmp_path, a="new")

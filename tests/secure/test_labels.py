"""The file of class names that `interpkit predict` takes, as people type it."""

import pytest

from interpkit.cli._scores import read_labels


@pytest.mark.parametrize(
    "text",
    [
        "cat\ngrey owl\n猫",
        "\ufeffcat\r\ngrey owl\r\n猫\r\n\r\n",
        "cat \n\tgrey\xa0owl\n猫\n  \n",
    ],
)
def test_stray_spaces_and_line_ends_do_not_count(tmp_path, text):
    (path := tmp_path / "labels").write_bytes(text.encode())
    assert read_labels(path, [(1, 3)]) == ["cat", "grey owl", "猫"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "has 0 lines"),
        (b"cat, owl, dog", "has 1 lines"),
        (b"name\ncat\nowl\ndog", "has 4 lines"),
        ("cat\nowl\ndog".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(tmp_path, content, cause):
    (path := tmp_path / "labels").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        read_labels(path, [(1, 3)])

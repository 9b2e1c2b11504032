import pytest

from eyescribe_data import InputError
from eyescribe_data.text import read_word_vectors

CLEAN = "disc 0.5 -1 2e-1\nthe 1 1 1\n视盘 3 2 1\n"


@pytest.fixture
def read(tmp_path):
    def read(content, width=3):
        (tmp_path / "v.txt").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        vectors = read_word_vectors(tmp_path / "v.txt", {"disc", "视盘", "cup", "3"}, width)
        return {word: vector.tolist() for word, vector in vectors.items()}

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "3 3\n" + CLEAN.replace("\n", " \n"),  # as fastText and word2vec write it
        "disc jockey 9 9 9\n\n" + CLEAN,
    ],
)
def test_files_as_they_are_published_give_the_same_vectors(read, content):
    assert read(content) == {"disc": pytest.approx([0.5, -1, 0.2]), "视盘": [3, 2, 1]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "the 1 1 1\ndisc 1 2\n",
            "line 2: the model needs 3 finite numbers a word, and this has 2",
        ),
        ("disc 1 nan 2\n", "finite"),
        ("the 1 1 1\n", "none of the model's words"),
        (b"PK\x03\x04\xff\xfe", "Unpack it"),
    ],
)
def test_a_wrong_file_is_explained(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)

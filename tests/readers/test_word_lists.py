import pytest
from helpers import write_lines

from wwm_tf.errors import UserError
from wwm_tf.readers import word_lists
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.word_lists import read_word_list


def read(tmp_path, lines, **saving):
    return read_word_list(DataFile(write_lines(tmp_path / "list", lines, **saving)), word_lists.MAX_WORDS)


@pytest.mark.parametrize("saving", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}, {"newline": "\r"}])
@pytest.mark.parametrize(
    ("lines", "counts"),
    [
        (["西湖", "", " 杭州 ", "西湖"], None),
        (["My list", "Word,Type", '"西湖",LOC', ",", "杭州;LOC"], None),
        (["西湖\t3", "杭州\t 5"], [3, 5]),
        (["西湖 3 ns", "杭州 5 ns"], [3, 5]),
        (["word,count", "西湖,1", "杭州", "西湖,2"], [3, 1]),
    ],
)
def test_lists_as_people_save_them(tmp_path, lines, counts, saving):
    found = read(tmp_path, lines, **saving)
    assert found.words == ["西湖", "杭州"]
    assert (None if found.counts is None else found.counts.tolist()) == counts


@pytest.mark.parametrize("head", [[], ["2 3"], ["Vectors of places", "2 3"]])
def test_vectors_with_and_without_their_sizes(tmp_path, head):
    found = read(tmp_path, [*head, "西湖 0.5 -1 2e0 ", "\u3000\t0.0\t1.0\t2.0"])
    assert (found.words, found.vectors.tolist()) == (["西湖", "\u3000"], [[0.5, -1, 2], [0, 1, 2]])


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["2 3", "西湖 0.1 0.2", "杭州 0.1 0.2 0.3"], "list:2: this vector has 2 numbers, but the file's have 3"),
        (["杭州 0.1 0.2 0.3", "西湖 0.1 0.2"], "list:2: this vector has 2 numbers, but the file's have 3"),
        (["杭州 0.1 0.2 0.3", "西湖 0.1 0.2 nan"], "list:2: .* not a number"),
        (["3 2", "杭州 0.1 0.2", "西湖 0.1 0.2"], "promises 3 vectors, but has 2"),
        (["", " "], "holds no words"),
    ],
)
def test_a_bad_file_names_its_line(tmp_path, lines, expected):
    with pytest.raises(UserError, match=expected):
        read(tmp_path, lines)


def test_the_real_lists(reference):
    places = read_word_list(DataFile(str(reference / "data/lexicons/THUOCL_diming.txt")))
    assert (places.words[0], places.counts[0]) == ("中国", 1932582) and len(places.words) > 44_000
    assert read_word_list(DataFile(str(reference / "data/lexicons/w2v_model_wiki_char.vec")), 10**6).vectors.shape == (
        500,
        300,
    )


def test_too_many_numbers_are_refused_by_the_header_unless_few_vectors_are_wanted(tmp_path, monkeypatch):
    rows = ["北京 0.5 1.5", "上海 2.5 3.5", "杭州 4.5 5.5"]
    monkeypatch.setattr(word_lists, "MAX_VECTOR_NUMBERS", 5)
    for lines in (["3 2", rows[0]], rows):
        file = DataFile(write_lines(tmp_path / "list", lines))
        with pytest.raises(UserError, match="over 5 numbers"):
            read_word_list(file, 3)
    assert read_word_list(file, 2).vectors.tolist() == [[0.5, 1.5], [2.5, 3.5]]
    assert vars(read_word_list(file)) == {"words": ["北京", "上海", "杭州"], "counts": None, "vectors": None}

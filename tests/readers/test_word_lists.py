import pytest
from helpers import write_lines

from wwm_tf.errors import UserError
from wwm_tf.readers import word_lists
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.synonyms import read_synonyms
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
        (["word,count", "西湖,3", '杭州,"1,500"'], [3, 1500]),
        (["西湖", "杭州 5"], [1, 5]),
        (["sep=;", "西湖;3", "杭州;5"], [3, 5]),
        (["词语,词频", "西湖,3", "杭州,5", "合计,8"], [3, 5]),
        (["西湖 ns", "杭州 place"], None),
        (["西湖 ns", "杭州 5"], [1, 5]),
        (["西湖，3", "杭州，5"], [3, 5]),
        (["id,word,count", "0,西湖,3", "1,杭州,5"], [3, 5]),
        (["0,西湖,3", "1,杭州,5"], [3, 5]),
        (["词频\t词语", "3\t西湖", "5\t杭州"], [3, 5]),
        (["名称,出现次数", "西湖,3", "杭州,5"], [3, 5]),
        (['{"word": "西湖", "count": 3}', '{"count": 5, "word": "杭州"}'], [3, 5]),
    ],
)
def test_lists_as_people_save_them(tmp_path, lines, counts, saving):
    found = read(tmp_path, lines, **saving)
    assert found.words == ["西湖", "杭州"]
    assert (None if found.counts is None else found.counts.tolist()) == counts


@pytest.mark.parametrize(
    "lines", [["语法", "词汇", "语音"], ["词汇", "语法"], ["New York", "machine learning", "卡拉 OK", "2008"]]
)
def test_no_word_is_taken_for_a_title_or_cut_at_a_space(tmp_path, lines):
    assert read(tmp_path, lines).words == lines


def test_a_word_in_jiebas_format_may_hold_a_comma(tmp_path):
    found = read(tmp_path, ["1,2-丙二醇 3 nz", "C# 4 nz", "西湖 5", "杭州 ns"])
    assert (found.words, found.counts.tolist()) == (["1,2-丙二醇", "C#", "西湖", "杭州"], [3, 4, 5, 1])


def test_a_word_that_means_total_is_a_word_unless_it_has_the_total(tmp_path):
    assert read(tmp_path, ["资产 3", "负债 5", "合计 2"]).words == ["资产", "负债", "合计"]


def test_only_the_last_words_may_have_counts(tmp_path):
    found = read(tmp_path, ["西湖", "灵隐寺", "雷峰塔", "杭州 10", "宁波 20", "绍兴 3"])
    assert (found.words[:3], found.counts.tolist()) == (["西湖", "灵隐寺", "雷峰塔"], [1, 1, 1, 10, 20, 3])


def test_synonyms_come_from_a_wordnet_or_from_cilin(tmp_path):
    wordnet = ["# 词网", "00000001-a\tcmn:lemma\t高兴+的", "00000002-a\tlemma\t难过", "00000001-a\tlemma\t开心"]
    for lines in (wordnet, ["Ga01A01= 高兴 开心", "Ga01A02# 高兴 难过"]):
        file = DataFile(write_lines(tmp_path / "list", lines))
        assert list(read_synonyms(file, {"高兴"})) == [("高兴", "高兴"), ("高兴", "开心")]


def test_the_vector_of_a_space_is_skipped(tmp_path):
    found = read(tmp_path, ["3 2", "西湖 0.5 1.0 ", "  0.25 0.75 ", " 杭州 1.5 2.0 "])
    assert (found.words, found.vectors.tolist()) == (["西湖", "杭州"], [[0.5, 1], [1.5, 2]])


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
        (["2 900", "西湖 4:0.5 71:0.25", "杭州 8:1.5"], "holds sparse vectors"),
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

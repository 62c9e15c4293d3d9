"""Markup goes, and the user's words stay."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wwm_tf.readers.cleaning.markup import without_markup

LOOKS_LIKE_MARKUP = [
    "a<b",
    "若a<b且c>d，则成立",
    "if a<b and c>d",
    "(>﹏<)",
    ">_<",
    "#^_^#",
    "#今日话题# 很好",
    "# 今日话题 #",
    "*******~",
    "3*4*5",
    "2**3**4",
    "（95**）和（70**）",
    "长*宽*高",
    "电话138****5678，139****1234",
    "被告人张**和李**到庭",
    "1. 洗菜\n2. 切菜",
    "好吃~~下次还来~~",
    "~~~好吃",
    "^_^好吃^_^",
    "-_-||",
    "~\\(≧▽≦)/~",
    "读了<三国演义>和<Time>",
    "List<T>和vector<int>",
    "不要写<script>标签",
    "<!--没有写完",
    "AT&T，a.cn/?a=1&copy=2&notit;",
    "[微笑](开心)",
    "[注]: 这是说明",
    "请填写____和____",
    "user_id_list",
    "```很好吃",
]


@pytest.mark.parametrize(
    "text",
    [
        *LOOKS_LIKE_MARKUP,
        "x<p>y",
        "真**慢，太**了",
        "4***很贵，别去4***买",
        "- 洗菜\n- 切菜",
        "> 他说",
        "(´・ω・`)好(´・ω・`)",
        "\ud83d<",
    ],
)
def test_text_that_looks_like_markup_stays(text):
    assert without_markup(text) == text


@pytest.mark.parametrize("text", LOOKS_LIKE_MARKUP)
def test_it_also_stays_beside_real_markup(text):
    assert without_markup(f"<p>开头</p>\n{text}\n结尾<br>") == f"开头\n{text}\n结尾"
    if not text.startswith("# "):
        assert without_markup(f"# 开头\n{text}\n**结尾**") == f"开头\n{text}\n结尾"


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("<p>图书馆<b>开门</b>了。</p><P CLASS=a>学生<br/>看书。", "图书馆开门了。\n学生\n看书。"),
        ('<a\nhref="/a?b=1&c=2" title="a>b">首页</a>', "首页"),
        ("甲&nbsp;&amp;&#20057;&hellip;&lt;p&gt;", "甲\xa0&乙…<p>"),
        ("<!DOCTYPE html><html><head><title>题</title><style>p{}</style></head><body>文</body></html>", "题\n文"),
        ('前<script>\nif (a<b) write("<p>");\n</script>后<!-- 注\n释 -->', "前后"),
        ('<nav><a href="/">首页</a></nav>正文', "正文"),
        ('前<script src="a.js">后<iframe src="a">再<b>后</b>', "前后再后"),
        ('<nav id="a">前<nav>中</nav><script>a</script><script src="b">后', "前中后"),
        ("<template>前</template><textarea><b>后</b></textarea>", "前后"),
        ("<table><tr><td>甲</td><td>乙</td></tr><tr><td>丙</td></tr></table>", "甲 乙\n丙"),
        ("<ruby>汉<rt>hàn</rt></ruby>字<o:p></o:p>", "汉字"),
        ("## 第一章\n- 甲\n* 乙\n> 丙\n---\n***\n1. 丁", "第一章\n甲\n乙\n丙\n1. 丁"),
        ("这是**重点**。**注意：**不能**退**3次", "这是重点。注意：不能退3次"),
        ("# 题\n这是*斜体*和 _italic_ ， ~~删除~~ \\*星\\*", "题\n这是斜体和 italic ， 删除 *星*"),
        ("见[首页](https://a.cn/b_c_d)和[附录](附录.md)![图](a.png)", "见首页和附录"),
        ("调用`read_all`即可", "调用read_all即可"),
        ("```python\n# 注释\nx = a<b or __name__ * 2\n```", "# 注释\nx = a<b or __name__ * 2"),
        ("|名|价|\n|---|---|\n|面|8|\n|饭|9|多|\n完", "名 价\n面 8\n|饭|9|多|\n完"),
        ("---\ntitle: a\n---\n# 题\n副题\n===\n<div>文</div>\n**完**", "题\n副题\n文\n完"),
    ],
)
def test_markup_goes(source, text):
    assert without_markup(source) == text


def test_a_file_named_as_markdown_needs_no_sure_sign():
    assert without_markup("- 洗菜\n- 切菜", is_markdown=True) == "洗菜\n切菜"


def test_front_matter_tasks_and_addresses_in_a_markdown_file():
    source = "---\nsummary: >\n很长的说明\n---\n- [x] 洗菜\n见<https://a.cn/b_c>。\n---\n完"
    assert without_markup(source, is_markdown=True) == "洗菜\n见https://a.cn/b_c。\n完"


PIECES = [
    *'<>&*_~`[]()#|-!:\\"=1. \n',
    "**",
    "```",
    "---",
    "|-|-|",
    "<p>",
    "</b>",
    "<td>",
    "<title>",
    "<textarea>",
    "a",
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*PIECES, "字", "字", "字", "\n"]), max_size=30), st.booleans())
def test_no_word_is_lost_among_stray_marks(pieces, is_markdown):
    document = "\n".join(filter(None, map(str.strip, "".join(pieces).split("\n"))))
    cleaned = without_markup(document, is_markdown)
    assert not re.search("[\ufdd0-\ufdef]", cleaned)
    if not re.search(r"\]\(.*#|\]:.*#|<a ", document):  # A link's address and a tag's attributes are markup.
        assert cleaned.count("字") == document.count("字")

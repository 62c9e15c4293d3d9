"""Tells Markdown from text that only looks like it, and turns Markdown into HTML."""

import re
from collections.abc import Iterator

import pyromark

from wwm_tf.readers.cleaning.hiding import FILLER, hidden

_ADDRESS = r"""(?:[A-Za-z0-9_.%~+:-]*+[/#?][^\s)\]]*+|[^\s()\]]{1,200}\.[A-Za-z]{2,5})(?: ++"[^\n"]*+")?"""
_TABLE_RULE = re.compile(r"(?=[^\n|]*+\|)\|? *+:?-++:? *+(?:\| *+:?-++:? *+)*+\|?$", re.MULTILINE)
_SURE_SIGN = re.compile(
    r"^#{1,6} ++[^#\n]++(?:(?<=[CF])#.*)?$"  # A heading has no second #, unlike a topic on Weibo.
    rf"|^```[A-Za-z+#-]*+$|^(?=[^\n]*---){_TABLE_RULE.pattern}|\[[^\[\]\n]*+\]\({_ADDRESS}\)"
    r"|(?<!`)`[A-Za-z_-]{2}[ -_a-~]*+`",
    re.MULTILINE,
)
_EMPHASIS = re.compile(
    r"(?<![*\\])(\*{1,3})(?![\s*,.)）】，。、！？；：])([^*\n]{1,500}+)(?<![\s\\])\1(?!\*)"
    r"|(?<![\w^=>~\\-])(__?|~~)(?=\w)([^_~\n]{1,500}+)(?<![\s\\])\3(?![\w^=<~-])"
)
_SURNAMES = frozenset(
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗郑梁谢宋唐许韩冯邓曹彭曾肖田董袁潘蒋蔡余杜叶苏魏吕丁沈姚卢姜崔钟谭陆汪范"
)
_MARKUP_OR_TEXT = re.compile(
    rf"(?P<markup>[*_~]{{1,3}}{FILLER}(?!{FILLER})|{FILLER}{{2}}[*_~]{{1,3}}|\\[*_~`\[\]|#.>+-]|^\* |^\*\*\*$)"
    r"|[*_~\\]"
    r"|^>(?![\s>\u3400-\u9fff]|$)"  # It begins a face or a comparison.
    r"|^[0-9]++[.)]"  # The numbers of a list are kept, because the text may refer to them.
    r"|^`(?=``++ ?+(?![A-Za-z0-9+#-]*+$))"  # A fence would drop the rest of its line.
    rf"|\](?=\((?!{_ADDRESS}\))|:(?! ?{_ADDRESS}$))",  # A link would drop the words in place of its address.
    re.MULTILINE,
)
_FRONT_MATTER = re.compile(r"\A---\n[A-Za-z_-]+:.*+\n(?:(?:[A-Za-z_-]+:|- ).*+\n)*+---$", re.MULTILINE)
# Without their indentation, the further lines of a value look like text. So this is only for files named as Markdown.
_ANY_FRONT_MATTER = re.compile(r"\A---\n[A-Za-z_-]+:.*+\n(?:.*+\n){0,100}?---$", re.MULTILINE)
_AUTOLINK = re.compile(rf"{hidden('<')}(https?://[^\s>]{{1,2000}}+)>")
_PARSER = pyromark.Markdown(
    options=pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_STRIKETHROUGH | pyromark.Options.ENABLE_TASKLISTS
)


def shows_markdown(text: str) -> bool:
    """Tells whether there is a heading, a link, code, a table or bold text. Lists are common in plain text too."""
    return bool(_SURE_SIGN.search(text)) or ("**" in text and any(map(_is_surely_bold, _EMPHASIS.finditer(text))))


def markdown_html(text: str, is_named_as_markdown: bool) -> str:
    text = (_ANY_FRONT_MATTER if is_named_as_markdown else _FRONT_MATTER).sub("", text)
    text = _EMPHASIS.sub(_padded, _AUTOLINK.sub(r"\1", text))
    text = _MARKUP_OR_TEXT.sub(lambda found: found["markup"] or hidden(found[0]), text)
    return _PARSER.html("\n".join(_as_paragraphs(text.split("\n"))))


def _padded(found: re.Match[str]) -> str:
    """Marks real emphasis. Without the padding, CommonMark would miss it beside punctuation, as in **注意：**不能."""
    mark, inside = found[1] or found[3], found[2] or found[4]
    return f"{mark}{FILLER}{inside}{FILLER * 2}{mark}" if _is_emphasis(found) else found[0]


def _is_emphasis(found: re.Match[str]) -> bool:
    """Asterisks also multiply, as in 3*4*5 and 长*宽*高, and stand for what is withheld, as in 张**和李**."""
    inside, (before, after) = found[2] or found[4], _neighbours(found)
    if not any(map(str.isalnum, inside)) or {before, inside[-1]} <= _SURNAMES:
        return False
    if found[1] == "*":
        return not (_is_operand(before) or _is_operand(after) or (len(inside) == 1 and after.isalnum()))
    return not (_is_operand(before) and _is_operand(inside[0])) and not (_is_operand(inside[-1]) and _is_operand(after))


def _is_surely_bold(found: re.Match[str]) -> bool:
    """Two numbers or clauses may each have a part blanked out, as in 95**和70**, or 真**慢，太**了."""
    if len(found[1] or "") < 2 or not _is_emphasis(found):
        return False
    before = _neighbours(found)[0]
    return not (before.isdigit() or (before.isalpha() and re.search(r"[,，。！？!?]\w", found[2])))


def _neighbours(found: re.Match[str]) -> tuple[str, str]:
    return found.string[found.start() - 1 : found.start()], found.string[found.end() : found.end() + 1]


def _is_operand(character: str) -> bool:
    return character.isascii() and character.isalnum()


def _as_paragraphs(lines: list[str]) -> Iterator[str]:
    """Puts back the blank lines that reading removed: before each line, except in a table or under a heading."""
    previous, columns = "", None
    for line in lines:
        if not (("|" in line and "|" in previous) or (len(line) > 2 and not line.strip("="))):
            columns = None
            yield ""
        previous, cells = line, line.removeprefix("|").removesuffix("|").count("|") + 1
        if columns is None and "|" in line and _TABLE_RULE.fullmatch(line):
            columns = cells
        yield line.replace("|", hidden("|")) if columns and cells > columns else line  # A table drops surplus cells.

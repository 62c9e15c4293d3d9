"""Removes HTML and Markdown from a document. It is parsed only if it shows a sure sign of either."""

import re

from wwm_tf.readers.cleaning.hiding import revealed
from wwm_tf.readers.cleaning.html_text import html_text, isolate_html
from wwm_tf.readers.cleaning.markdown_text import markdown_html, shows_markdown
from wwm_tf.text.characters import encodable

# The search is fast because the pattern starts with a set of characters.
_POSSIBLE_SIGN = re.compile(
    r"[<&*#`\]|](?:(?<=<)[A-Za-z/!?]|(?<=&)[#A-Za-z]|(?<=\*)\*|(?<=#) |(?<=`)|(?<=\])\(|(?<=\|) *+:?-)"
)


def may_have_markup(text: str) -> bool:
    return bool(_POSSIBLE_SIGN.search(text))


def without_markup(document: str, is_markdown: bool = False) -> str:
    """Takes and returns lines that are neither blank nor indented. A document without markup is returned as it is."""
    if not (is_markdown or may_have_markup(document)):
        return document
    source, has_html = isolate_html(encodable(document))
    if is_markdown or shows_markdown(source):
        source = markdown_html(source, is_markdown)
    elif not has_html:
        return document
    return "\n".join(filter(None, map(str.strip, re.split("[\r\n]", revealed(html_text(source))))))

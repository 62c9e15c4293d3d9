"""Tells HTML from text that only looks like it, and extracts the text of HTML."""

import html.entities
import re

from selectolax.lexbor import LexborHTMLParser

from wwm_tf.readers.cleaning.hiding import hidden

_NAME = r"[A-Za-z][A-Za-z0-9:-]{0,40}+"
_ATTRIBUTE = r"""\s*+(?<=[\s"'])[A-Za-z_:@][A-Za-z0-9_:.@-]*+(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|[^\s"'<>]++))?+"""
_ANGLE = re.compile(
    rf"<(?:(?P<closes>/)?(?P<name>{_NAME})(?P<attributes>(?:{_ATTRIBUTE})*+)\s*+(?P<is_empty>/)?>"
    r"|(?i:!doctype\b|\?xml\b|!\[(?:end)?if\b)[^<>]*+>|!--)?"
)
_CLOSING_TAG = re.compile(rf"</({_NAME})\s*+>")
_AMPERSAND = re.compile(r"&(?:#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|([A-Za-z][A-Za-z0-9]{1,31};))?")
_BLOCK = re.compile(
    r"</?(?:address|article|aside|blockquote|body|br|caption|center|d[dlt]|details|div|figcaption|figure|footer"
    r"|form|h[1-6r]|header|legend|li|main|[ou]l|option|p|pre|section|summary|table|title|tr)(?=[\s/>])",
    re.IGNORECASE,
)
_CELL = re.compile(r"<t[dh](?=[\s>])", re.IGNORECASE)
_OFTEN_LEFT_OPEN = {"br", "dd", "div", "dt", "hr", "html", "li", "p", "span", "td", "th", "tr", "ul", "wbr"}
_CODE = ("script", "style")
_NOT_CONTENT = [*_CODE, "nav", "rp", "rt"]
_CONTENT_TAG = re.compile(rf"</?(?!(?:{'|'.join(_NOT_CONTENT)}|br)[\s/>]){_NAME}", re.IGNORECASE)


def isolate_html(text: str) -> tuple[str, bool]:
    """Hides each `<` and `&` that is text, and tells whether any HTML is left."""
    last_closed = {found[1].lower(): found.start() for found in _CLOSING_TAG.finditer(text)}
    last_comment_end, lower_case, has_html = text.rfind("-->"), text.lower(), False
    # An element that is not content would take the rest of the text with it, if it were left open.
    unbalanced = {name for name in _NOT_CONTENT if lower_case.count(f"<{name}") > lower_case.count(f"</{name}")}

    def angle(found: re.Match[str]) -> str:
        nonlocal has_html
        name = (found["name"] or "").lower()
        is_open_comment = found[0] == "<!--" and found.end() > last_comment_end
        if found[0] == "<" or is_open_comment or (name and not _is_tag(found, name in last_closed)):
            return hidden("<") + found[0][1:].replace("<", hidden("<"))
        has_html = True
        if name in _CODE:  # Code may mention tags, so they cannot be counted.
            is_left_open = found["is_empty"] or found.start() > last_closed.get(name, -1)
        else:
            is_left_open = name in unbalanced
        return "" if is_left_open else found[0].replace("\n", " ")

    def ampersand(found: re.Match[str]) -> str:
        nonlocal has_html
        if found[0] == "&" or (found[1] and found[1] not in html.entities.html5):
            return hidden(found[0])
        has_html = True
        return found[0]

    text = _AMPERSAND.sub(ampersand, _ANGLE.sub(angle, text))
    return text, has_html


def html_text(source: str) -> str:
    """Returns the text with each block on a line of its own. The source's own line ends stay."""
    # Tags become empty elements. Deep nesting would take quadratic time, and some elements would hide their text.
    tree = LexborHTMLParser(_CONTENT_TAG.sub("<br", _CELL.sub(" <br", _BLOCK.sub("\n<br", source))))
    tree.strip_tags(_NOT_CONTENT, recursive=True)
    return tree.root.text() if tree.root else ""


def _is_tag(found: re.Match[str], is_closed: bool) -> bool:
    """Tells a tag from a title such as <Time>, a type such as List<T>, and a comparison such as a<b and c>d."""
    attributes = found["attributes"]
    if found["closes"] or found["is_empty"] or re.search(r"""=\s*["']""", attributes):
        return True
    if attributes:
        is_valued = ["=" in attribute for attribute in attributes.split()]
        return all(is_valued) or (is_closed and (any(is_valued) or len(found["name"]) > 1))
    before = found.string[found.start() - 1 : found.start()]
    is_comparison = len(found["name"]) == 1 and before.isascii() and before.isalnum()
    return is_closed or (found["name"].lower() in _OFTEN_LEFT_OPEN and not is_comparison)

"""XML as a stream of elements, so that no tree of the whole document is in memory."""

import re
from collections.abc import Container, Iterator
from typing import NoReturn
from xml.parsers import expat

from manywatt.graphs.formats.graph_file import CHUNK_CHARACTERS
from manywatt.graphs.formats.values import ContentError

TEXT_KEY = "#text"

type Attributes = dict[str, str]
type Element = tuple[str, Attributes]


def iterate_elements(text: str, text_tags: Container[str] = ()) -> Iterator[Element]:
    """The tag, without namespace prefix, and the attributes of each element in document order.

    The content of an element in `text_tags` is the attribute `TEXT_KEY`.
    """
    parser = expat.ParserCreate()
    elements: list[Element] = []

    def start_element(tag: str, attributes: Attributes) -> None:
        if ":" in tag:
            tag = tag.rpartition(":")[2]
        elements.append((tag, attributes))
        if tag in text_tags:
            attributes[TEXT_KEY] = ""
            parser.CharacterDataHandler, parser.EndElementHandler = append_text, end_text

    def append_text(content: str) -> None:
        attributes = elements[-1][1]
        attributes[TEXT_KEY] = attributes.get(TEXT_KEY, "") + content

    def end_text(tag: str) -> None:
        parser.CharacterDataHandler = parser.EndElementHandler = None

    parser.StartDoctypeDeclHandler = _refuse_declarations
    parser.StartElementHandler = start_element
    parser.buffer_text = True
    first = next(re.finditer(r"\S|\Z", text)).start()
    try:
        for start in range(first, len(text), CHUNK_CHARACTERS):
            parser.Parse(text[start : start + CHUNK_CHARACTERS], False)
            yield from elements[:-1]  # the last one's text may continue in the next chunk
            del elements[:-1]
        parser.Parse("", True)
    except expat.ExpatError as error:
        line = error.lineno + text.count("\n", 0, first)
        hint = "; is the file truncated?" if line > text.rstrip().count("\n") else "."
        raise ContentError(f"not valid XML: {expat.ErrorString(error.code)}{hint}", line) from None
    yield from elements


def _refuse_declarations(name: str, system: object, public: object, has_subset: bool) -> None:
    """Raise `ContentError` if `has_subset`: entities and default attributes expand unboundedly."""
    if has_subset:
        raise ContentError(
            "its DOCTYPE declares entities or attributes, which can expand without bound. "
            "Remove the DOCTYPE."
        )


def refuse_missing_attribute(tag: str, attributes: Attributes, name: object) -> NoReturn:
    element_text = " ".join([tag, *(f'{key}="{value}"' for key, value in attributes.items())])
    raise ContentError(f"<{element_text[:120]}> has no attribute {name!r}.") from None

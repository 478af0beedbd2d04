"""HTML as a tree of elements, in which every string is text and is escaped when the tree is written."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element

Content = Element | str


def element(tag: str, *content: Content, **attributes: str) -> Element:
    """An attribute's trailing underscore is dropped, as in `class_`, and the others become hyphens."""
    parent = Element(tag, {name.rstrip("_").replace("_", "-"): value for name, value in attributes.items()})
    for part in content:
        if isinstance(part, Element):
            parent.append(part)
        elif len(parent):
            parent[-1].tail = (parent[-1].tail or "") + part
        else:
            parent.text = (parent.text or "") + part
    return parent


def section(title: str, explanation: str, *content: Element, wide: bool = False) -> Element:
    lead = [element("p", explanation)] if explanation else []
    return element("section", element("h2", title), *lead, *content, class_="wide" if wide else "")


def table(headings: Sequence[str], rows: Iterable[Sequence[Content]], kind: str = "") -> Element:
    """A cell that is an element stands as it is. A wide table scrolls by itself."""
    head = [element("tr", *(element("th", heading, scope="col") for heading in headings))] if headings else []
    body = (element("tr", *(element("td", cell) if isinstance(cell, str) else cell for cell in row)) for row in rows)
    return element("div", element("table", *head, *body, class_=kind), class_="scroll")

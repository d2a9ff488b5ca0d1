"""A small canvas. Colours are attributes, for a file on its own, and classes, which the page restyles when dark."""

from typing import Any
from urllib.parse import urlencode
from xml.etree.ElementTree import Element, SubElement, tostring

from episem.core.terminal import plain

COLOURS = {
    "paper": "#ffffff",
    "ink": "#1c2430",
    "soft": "#5b6675",
    "grid": "#dde2e9",
    "bad": "#c8372d",
    "heat": "#ee6458",
    "poor": "#b26a00",
    "good": "#1a7f5a",
    "accent": "#2a5fd0",
    "plum": "#8a4fc7",
    "teal": "#0f8b9d",
}


class Canvas:
    def __init__(self, title: str, width: int, height: int, *, linked: bool) -> None:
        """`linked` makes each figure a link to its episodes, which only the page can follow."""
        self._linked = linked
        self._root = self._parent = Element(
            "svg",
            {
                "xmlns": "http://www.w3.org/2000/svg",
                "viewBox": f"0 0 {width} {height}",
                "font-family": "Inter, system-ui, sans-serif",
                "font-size": "13",
                "role": "group" if linked else "img",
                "aria-label": _legal(title),
            },
        )
        if not linked:
            self._root.attrib |= {"width": str(width), "height": str(height)}
            self._add("title").text = _legal(title)
            self.box(0, 0, width, height, "paper")

    def figure(self, label: str, **filters: str) -> None:
        """What is drawn from here to the next figure, or to `loose`, is one thing with one label."""
        self._parent = self._root
        link = {"href": f"#episodes?{urlencode(filters)}"} if self._linked else {}
        self._parent = self._add("a" if self._linked else "g", **link)
        self._add("title").text = _legal(label)

    def loose(self) -> None:
        self._parent = self._root

    def box(self, x: float, y: float, width: float, height: float, colour: str, opacity: float = 1) -> None:
        self._add("rect", x=x, y=y, width=width, height=height, rx=3, fill_opacity=opacity, **_paint("fill", colour))

    def dot(self, x: float, y: float, radius: float, colour: str) -> None:
        self._add("circle", cx=x, cy=y, r=radius, **_paint("fill", colour))

    def line(self, x1: float, y1: float, x2: float, y2: float, colour: str, width: float = 1, **style: Any) -> None:
        self._add("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke_width=width, **_paint("stroke", colour), **style)

    def whisker(self, low: float, high: float, y: float) -> None:
        self.line(low, y, high, y, "ink", 1.5)
        for x in (low, high):
            self.line(x, y - 4, x, y + 4, "ink", 1.5)

    def text(self, x: float, y: float, words: str, colour: str = "ink", anchor: str = "start", **style: Any) -> None:
        self._add("text", x=x, y=y, text_anchor=anchor, **_paint("fill", colour), **style).text = _legal(words)

    def markup(self) -> str:
        return tostring(self._root, encoding="unicode")

    def _add(self, tag: str, **attributes: Any) -> Element:
        written = {
            name.replace("_", "-"): f"{value:.5g}" if isinstance(value, float) else str(value)
            for name, value in attributes.items()
        }
        return SubElement(self._parent, tag, written)


def _paint(part: str, colour: str) -> dict[str, Any]:
    return {part: COLOURS[colour], "class": f"{part}-{colour}"}


def _legal(text: str) -> str:
    """XML has no way to write most control characters."""
    return plain(text).plain.replace("\ufffe", "").replace("\uffff", "")

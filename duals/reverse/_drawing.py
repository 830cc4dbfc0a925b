"""A computation shown as a table and as a picture."""

import html
import linecache
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from duals._core.extras import require
from duals._tricks.callers import Place
from duals.errors import MissingExtraError

_HEADINGS = ("variable", "operation", "parents", "value", "partials", "adjoint", "source")
_ENTRIES_SHOWN = 4
_LETTERS_SHOWN = 100  # of a source line
_LARGEST_PICTURE = 300  # rows; beyond this, layout is slow and the picture unreadable


class Row(NamedTuple):
    """One variable, with its numbers already as text."""

    name: str
    operation: str
    operands: list[int | str]  # a parent's row number, or the text of a constant
    value: str
    partials: list[str]  # one for each parent
    adjoint: str
    source: str

    @property
    def parents(self) -> list[int]:
        return [operand for operand in self.operands if isinstance(operand, int)]


def summary(value: Any) -> str:
    """A number, or the start of an array, on one short line."""
    array = np.asarray(value)
    entries = [format(entry, ".6g") for entry in array.flat[:_ENTRIES_SHOWN].tolist()]
    if not array.ndim:
        return entries[0]
    more = ", ..." if array.size > _ENTRIES_SHOWN else ""
    shape = f" {array.shape}" if more or array.ndim > 1 else ""
    return f"[{', '.join(entries)}{more}]{shape}"


def source_line(place: Place) -> str:
    """The file's name and the line's number, and then its text if Python has that."""
    text = linecache.getline(place.file, place.line).strip()
    text = text if len(text) <= _LETTERS_SHOWN else text[:_LETTERS_SHOWN] + "..."
    return place.file and f"{os.path.basename(place.file)}:{place.line}  {text}".rstrip()


def _visible(text: str) -> str:
    """Control characters would break a table's rows and an SVG's XML, so they are spelled out."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _label(*lines: str) -> str:
    """A DOT string. Graphviz reads backslash escapes and HTML entities even between quotes."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(_visible(line).translate(escapes) for line in lines if line) + '"'


class Graph:
    """What `Var.graph` returns. It prints as a table, and a notebook shows it as a picture."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows

    def _operands(self, row: Row) -> str:
        return ", ".join(self._rows[x].name if isinstance(x, int) else x for x in row.operands)

    def _cells(self) -> list[list[str]]:
        return [
            [
                _visible(row.name),
                row.operation,
                _visible(self._operands(row)),
                row.value,
                ", ".join(row.partials),
                row.adjoint,
                _visible(row.source),
            ]
            for row in self._rows
        ]

    def __repr__(self) -> str:
        lines = [_HEADINGS, *self._cells()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    @property
    def dot(self) -> str:
        """The picture in Graphviz's DOT language. Each arrow carries its local partial."""
        lines = [
            "digraph {",
            '  node [shape=box, style="rounded,filled", fontname=Helvetica, fontsize=11, margin="0.15,0.08"]',
            '  edge [fontname=Helvetica, fontsize=10, color="#555555", fontcolor="#1f4e8c"]',
        ]
        for at, row in enumerate(self._rows):
            title = f"{row.name} = {row.operation}({self._operands(row)})" if row.operands else row.name
            label = _label(title, f"value {row.value}", row.adjoint and f"adjoint {row.adjoint}", row.source)
            fill = "#dcebfa" if not row.operands else "#fde9cf" if row is self._rows[-1] else "#f5f5f5"
            lines.append(f'  n{at} [label={label}, fillcolor="{fill}"]')
            for parent, partial in zip(row.parents, row.partials, strict=True):
                lines.append(f"  n{parent} -> n{at} [label={_label(f' {partial} ')}]")
        return "\n".join([*lines, "}", ""])

    def svg(self) -> str:
        """The picture as SVG text. It needs the extra ``graph``, and Graphviz's ``dot`` program."""
        graphviz = require("graphviz", "graph", "Drawing a graph")
        try:
            picture: str = graphviz.Source(self.dot).pipe(format="svg", encoding="utf-8")
        except graphviz.ExecutableNotFound as error:
            raise MissingExtraError(
                "Drawing a graph needs Graphviz's dot program on the PATH. Install Graphviz with your "
                "system's package manager, or print the graph as a table."
            ) from error
        return picture

    def _html(self) -> str:
        def line(tag: str, cells: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = "".join(line("td", cells) for cells in self._cells())
        return f"<table>{line('th', _HEADINGS)}{body}</table>"

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        """The picture or else the table, never both: notebooks prefer HTML to an image."""
        if len(self._rows) > _LARGEST_PICTURE:
            return {"text/html": self._html()}
        try:
            return {"image/svg+xml": self.svg()}
        except MissingExtraError as error:
            return {"text/html": f"{self._html()}<p>{html.escape(str(error))}</p>"}

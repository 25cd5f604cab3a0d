"""Tables of figures as text, as HTML and as a data frame."""

import html
import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

MAX_LINES = 200  # of figures that are shown unasked; `print` and `to_frame` give all


class Table:
    """Columns of figures with shape (names,), or (blocks, names) with a block for each class."""

    names: np.ndarray
    notes: list[str]

    def _heading(self) -> list[str]:
        raise NotImplementedError

    def _corners(self) -> list[str]:
        """The title of each block."""
        raise NotImplementedError

    def _columns(self) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def _shown(self) -> dict[str, str]:
        """The columns to print, with their headings."""
        return {name: name.replace("_", " ") for name in self._columns()}

    def _frame(self, classes: np.ndarray | None) -> Any:
        import pandas as pd

        index = pd.Index(self.names, name="term")
        if classes is not None:
            index = pd.MultiIndex.from_product([classes, index], names=["class", "term"])
        return pd.DataFrame({name: v.ravel() for name, v in self._columns().items()}, index)

    def _tables(self, limit: int | None) -> Iterator[list[list[str]]]:
        """For each block, lines of cells, headings first."""
        shown, corners, figures = self._shown(), self._corners(), self._columns()
        columns = {name: np.atleast_2d(figures[name]) for name in shown}
        count = len(self.names) if limit is None else max(limit // len(corners), 5)
        for k, corner in enumerate(corners):
            lines = [[corner, *shown.values()]]
            for j, term in enumerate(self.names[:count]):
                lines.append([str(term), *(cell(name, v[k, j]) for name, v in columns.items())])
            if count < len(self.names):
                lines.append([f"... {len(self.names) - count:,} more", *[""] * len(columns)])
            yield lines

    def _text(self, limit: int | None) -> str:
        tables = list(self._tables(limit))
        cells = zip(*(line for table in tables for line in table), strict=True)
        widths = [max(map(len, column)) for column in cells]
        blocks = ["\n".join(self._heading())]
        for table in tables:
            lines = []
            for term, *rest in table:
                figures = map(str.rjust, rest, widths[1:], strict=True)
                lines.append("  ".join([term.ljust(widths[0]), *figures]).rstrip())
            blocks.append("\n".join([lines[0], "-" * len(lines[0]), *lines[1:]]))
        return "\n\n".join(blocks + [textwrap.fill(note, 80) for note in self.notes])

    def __str__(self) -> str:
        return self._text(None)

    def __repr__(self) -> str:
        return self._text(MAX_LINES)

    def _repr_html_(self) -> str:
        def line(cells: list[str], tag: str) -> str:
            term, *rest = map(html.escape, cells)
            figures = "".join(f'<{tag} style="text-align:right">{cell}</{tag}>' for cell in rest)
            return f'<tr><th style="text-align:left">{term}</th>{figures}</tr>'

        parts = ["<p>" + "<br>".join(map(html.escape, self._heading())) + "</p>"]
        for headings, *lines in self._tables(MAX_LINES):
            head, body = line(headings, "th"), "".join(line(cells, "td") for cells in lines)
            parts.append(f"<table><thead>{head}</thead><tbody>{body}</tbody></table>")
        parts += [f"<p>{html.escape(note)}</p>" for note in self.notes]
        return "<div>" + "\n".join(parts) + "</div>"


def cell(column: str, value: float) -> str:
    if math.isnan(value):
        return "-"
    if column == "p_value":
        return "<0.0001" if value < 1e-4 else f"{value:.4f}"
    if column in ("z", "statistic"):
        return f"{value:.2f}"
    if column == "df":
        return f"{value:,}"
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e5 else f"{value:.2e}"

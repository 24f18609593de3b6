"""The table of a circuit's constraints by source line."""

import html
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from cuzk_nb.circuits.template import NO_LINE, Template
from cuzk_nb.timeline.words import NO_MATHS, counted

_LINES_SHOWN = 30
_ELSEWHERE = "outputs, and anything else outside your lines"


class LineCost(NamedTuple):
    line: str
    """The function, the line's number and its text."""
    own: int
    """The constraints of its operators and gadgets, over all the times that it is used."""
    total: int
    """Its own constraints, and those of the sub-circuits that it calls."""


@dataclass(frozen=True, repr=False)
class Costs:
    """A circuit's constraints by source line. It displays as a table, in text or in HTML."""

    name: str
    constraints: int
    lines: list[LineCost]
    """Every line that costs anything, the dearest first. Their `own` add up to `constraints`."""

    def __repr__(self) -> str:
        rows = self._rows()
        widths = [max(len(row[column]) for row in rows) for column in range(3)]
        table = ("  ".join([*map(str.rjust, row, widths), row[3]]) for row in rows)
        return "\n".join([self._title(), *table])

    def _repr_html_(self) -> str:
        def row_html(tag: str, row: tuple[str, ...]) -> str:
            styles = [*["text-align:right"] * 3, "text-align:left;font-family:monospace"]
            cells = zip(styles, map(html.escape, row), strict=True)
            return "".join(f'<{tag} style="{style}">{text}</{tag}>' for style, text in cells)

        heading, *rows = self._rows()
        body = "".join(f"<tr>{row_html('td', row)}</tr>" for row in rows)
        return (
            f'<div class="{NO_MATHS}"><b>{html.escape(self._title())}</b><table>'
            f"<thead><tr>{row_html('th', heading)}</tr></thead><tbody>{body}</tbody></table></div>"
        )

    def _title(self) -> str:
        return f"{self.name}: {counted(self.constraints, 'constraint')}"

    def _rows(self) -> list[tuple[str, ...]]:
        rows: list[tuple[str, ...]] = [("total", "share", "own", "line")]
        for line, own, total in self.lines[:_LINES_SHOWN]:
            rows.append((f"{total:,}", f"{total / self.constraints:.1%}", f"{own:,}", line))
        if hidden := self.lines[_LINES_SHOWN:]:
            rest = f"{counted(len(hidden), 'more line')}, listed in .lines"
            rows.append(("", "", f"{sum(cost.own for cost in hidden):,}", rest))
        return rows


def costs_of(name: str, circuit: Template) -> Costs:
    """Counts each template once, however often it is called."""
    counts: dict[Template, tuple[Counter[str], Counter[str]]] = {}
    for template in (*circuit.sub_circuits(), circuit):
        own, total = Counter(template.line_costs), Counter(template.line_costs)
        calls = Counter((call.template, (*call.origin, NO_LINE)[0]) for call in template.calls)
        for (callee, caller), times in calls.items():
            called_own, called_total = counts[callee]
            for line, count in called_own.items():  # A gadget's constraints go to its caller.
                own[line or caller] += times * count
            for line, count in called_total.items():
                if line not in (NO_LINE, caller):  # A line that recurses counts only once.
                    total[line] += times * count
            total[caller] += times * (callee.constraints if caller else called_own[NO_LINE])
        counts[template] = own, total
    own, total = counts[circuit]
    lines = [LineCost(line or _ELSEWHERE, own[line], n) for line, n in total.most_common() if n]
    return Costs(name, circuit.constraints, lines)

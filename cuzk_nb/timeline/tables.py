"""Tables in HTML. Their styles are inline, so they hold in any front end and in nbconvert."""

from collections.abc import Mapping, Sequence
from html import escape

from cuzk_nb.timeline.signatures import Finding
from cuzk_nb.timeline.words import NO_MATHS, flags_unbroken

_TABLE = "margin:8px 0;border:0;border-collapse:collapse;table-layout:auto;font-size:inherit"
_CELL = "padding:2px 14px 2px 0;border:0;border-bottom:1px solid #8884;vertical-align:baseline"


def block(*parts: str) -> str:
    """Wraps pieces of HTML. One that is too wide scrolls, and leaves the page as it is."""
    style = "overflow-x:auto;overflow-wrap:break-word;line-height:1.4"
    return f'<div class="{NO_MATHS}" style="{style}">{"".join(parts)}</div>'


def of_html(rows: Sequence[Sequence[str]], numbers_from: int | None = None) -> str:
    """The first row is the heading. The columns from `numbers_from` on are aligned to the right."""

    def row(tag: str, cells: Sequence[str]) -> str:
        html = ""
        for column, cell in enumerate(cells):
            is_number = numbers_from is not None and column >= numbers_from
            side = "right" if is_number else "left"
            html += f'<{tag} style="{_CELL};max-width:none;text-align:{side}">{cell}</{tag}>'
        return f'<tr style="background:none">{html}</tr>'

    body = "".join(row("td", cells) for cells in rows[1:])
    return f'<table style="{_TABLE}">{row("th", rows[0])}{body}</table>'


def of_text(rows: Sequence[Sequence[str]], numbers_from: int | None = None) -> str:
    """Does what `of_html` does, for cells of plain text."""
    return of_html([[flags_unbroken(escape(x)) for x in row] for row in rows], numbers_from)


def of_findings(by_run: Mapping[str, Sequence[Finding]]) -> str:
    """The findings of each run. A column names the run, unless the only name is empty."""
    rows = [["Run", "Finding", "Evidence", "Try"]]
    for run, findings in by_run.items():
        rows += [[run, x.name, x.evidence, x.advice] for x in findings]
    first_column = 0 if any(by_run) else 1
    return of_text([row[first_column:] for row in rows]) if len(rows) > 1 else ""

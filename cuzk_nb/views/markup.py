"""HTML that several views share."""

_CELL = "padding:1px 12px 1px 0;text-align:left;border:0"


def table(rows: list[list[str]]) -> str:
    body = "".join(
        '<tr style="background:none">'
        + "".join(f'<td style="{_CELL};vertical-align:baseline">{cell}</td>' for cell in row)
        + "</tr>"
        for row in rows
    )
    return f'<table style="margin:0;border:0;table-layout:auto;font-size:inherit">{body}</table>'

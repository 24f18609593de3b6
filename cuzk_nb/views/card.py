"""A run's verdict, public signals and time per stage, as text and as HTML."""

from cuzk_nb.groth16.ceremony_record import SINGLE_PARTY_NOTICE
from cuzk_nb.pipeline.run import Run
from cuzk_nb.scheduling.tuning import Tuning
from cuzk_nb.timeline.words import NO_MATHS, flags_unbroken
from cuzk_nb.views.labels import ERROR_COLOUR, PART_STYLES, STAGES, STYLES, span_colour
from cuzk_nb.views.markup import table

_SIGNALS_SHOWN = 6
_BAR_PIXELS = 120
_TIME = "time"


class Card:
    def __init__(self, run: Run) -> None:
        self._run, key = run, run.key
        timeline, count = run.timeline, len(run.proofs)
        self._parts = {part: 1e3 * s for part, s in timeline.breakdown.items() if s}
        waited = max(sum(self._parts.values()), 1e3 * run.seconds)
        if self._parts:  # A very long run's timeline has lost its start.
            named = sum(ms for part, ms in self._parts.items() if part != "other")
            self._parts["other"] = waited - named
        self._headline = f"{run.verdict} in {_milliseconds(waited)}"
        self._facts = {
            "key": f"{key.name} ({key.curve}, {key.wires:,} wires, domain {key.domain_size:,})",
            "backend": f"{run.backend} ({timeline.hardware})",
        }
        if run.tuning != Tuning():
            self._facts["tuning"] = run.tuning.flags()
        if run.notes:
            self._facts["note"] = "; ".join(run.notes)
        if key.is_single_party:
            self._facts["caution"] = SINGLE_PARTY_NOTICE
        elif key.vk.forgery_notice:
            self._facts["caution"] = key.vk.forgery_notice
        if count > 1:
            self._facts["speed"] = f"{count / run.seconds:,.2f} proofs/s; {timeline.utilisations}"
            diagnosis = timeline.diagnosis
            self._facts["diagnosis"] = " ".join(
                [f"{diagnosis.headline}.", *map(str, diagnosis.findings[:1])]
            )
        self._public_label = "public" if count <= 1 else "public (first proof)"
        self._stages_label = "stages" if count <= 1 else "stages (mean)"
        self._stages = timeline.recurring_stages_ms
        self._colours = {span.name: span_colour(span.kind, span.name) for span in timeline.spans}

    def __repr__(self) -> str:
        stages = ", ".join(f"{name} {_milliseconds(ms)}" for name, ms in self._stages.items())
        facts = {_TIME: _parts_text(self._parts)} if self._parts else {}
        facts |= self._facts | {
            self._public_label: ", ".join(self._signals()),
            self._stages_label: stages,
        }
        return "\n".join([self._headline, *(f"{name}: {text}" for name, text in facts.items())])

    def _repr_html_(self) -> str:
        from html import escape  # Its table of entities would slow the command's start.

        mark, colour = ("✓", "#009e73") if self._run.verified else ("!", "#e69f00")
        if any(job.error for job in self._run.jobs):
            mark, colour = "✗", ERROR_COLOUR
        facts = {_TIME: self._bar()} if self._parts else {}
        facts |= {name: _wrapping(escape(text)) for name, text in self._facts.items()}
        facts |= {
            self._public_label: self._signals_html(),
            self._stages_label: table(
                [[escape(name), *self._stage_cells(name, ms)] for name, ms in self._stages.items()]
            ),
        }
        rows = [[_label(name), html] for name, html in facts.items()]
        return (
            f'<div class="{NO_MATHS}" style="border-left:4px solid {colour};'
            'padding:4px 12px"><div style="font-size:1.15em">'
            f'<b><span style="color:{colour}">{mark}</span> {self._headline}</b></div>'
            f"{table(rows)}</div>"
        )

    def public_html(self) -> str:
        """Returns the card's row of public signals alone."""
        row = table([[_label(self._public_label), self._signals_html()]])
        return f'<div style="line-height:1.4">{row}</div>'

    def _signals_html(self) -> str:
        style = "font-family:monospace;overflow-wrap:anywhere"
        return f'<span style="{style}">{"<br>".join(self._signals())}</span>'

    def _bar(self) -> str:
        colours = {part: STYLES[PART_STYLES[part]][1] for part in self._parts}
        pieces = "".join(
            f'<div title="{part}" style="flex:{ms:.3f} 0 0;background:{colours[part]}"></div>'
            for part, ms in self._parts.items()
        )
        legend = " ".join(
            f'<span style="white-space:nowrap;margin-right:8px">'
            f'<span style="color:{colours[part]}">■</span> {part} {_milliseconds(ms)}</span>'
            for part, ms in self._parts.items()
        )
        return f'<div style="display:flex;height:10px;max-width:480px">{pieces}</div>{legend}'

    def _signals(self) -> list[str]:
        public = self._run.proofs[0].public if self._run.proofs else []
        shown = list(map(str, public[:_SIGNALS_SHOWN]))
        if len(public) > _SIGNALS_SHOWN:
            shown.append(f"and {len(public) - _SIGNALS_SHOWN:,} more")
        return shown or ["none" if self._run.proofs else "no proof was made"]

    def _stage_cells(self, name: str, ms: float) -> list[str]:
        width = max(1, round(_BAR_PIXELS * ms / (max(self._stages.values()) or 1)))
        return [
            f'<div style="text-align:right;white-space:nowrap">{_milliseconds(ms)}</div>',
            f'<div style="width:{width}px;height:10px;background:{self._colours[name]}"></div>',
            f'<span style="opacity:.7">{STAGES.get(name, "")}</span>',
        ]


def _label(text: str) -> str:
    return f'<span style="opacity:.7">{text}</span>'


def _wrapping(html: str) -> str:
    """Lets a long word, such as a key's name, break where it would otherwise widen the card."""
    return f'<span style="overflow-wrap:anywhere">{flags_unbroken(html)}</span>'


def _parts_text(parts: dict[str, float]) -> str:
    return ", ".join(f"{part} {_milliseconds(ms)}" for part, ms in parts.items())


def _milliseconds(ms: float) -> str:
    return f"{ms:,.2f} ms"

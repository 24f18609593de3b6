"""A traced circuit's rows, with each template's stored once for all its calls."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from cuzk_nb.circuits.template import Indices, Template
from cuzk_nb.kernels.scalars import montgomery
from cuzk_nb.kernels.sparse import Block, SparseMatrix

_MOST_TEMPLATES = 64
"""Each template takes two launches for every proof."""


def blocks_pay(circuit: Template) -> bool:
    """Whether the blocks would take under half the memory of the flattened rows."""
    templates = _from_the_top(circuit)
    copies = Counter({circuit: 1})
    for template in templates:
        for call in template.calls:
            copies[call.template] += copies[template]
    flattened = sum(copies[x] * _words_of_rows(x) for x in templates)
    repeated = sum(_words_of_rows(x) + copies[x] * (Block.HEAD + 1 + x.inputs) for x in templates)
    return len(templates) <= _MOST_TEMPLATES and 2 * repeated < flattened


def blocks_of(circuit: Template, first_rows: Mapping[int, int]) -> list[Block]:
    """Returns the blocks of a matrix that holds some of A, B and C, which are numbered from 0.

    `first_rows` has the row at which each of those starts.
    """
    templates, blocks = _from_the_top(circuit), []
    copies: dict[Template, list[Indices]] = {template: [] for template in templates}
    copies[circuit].append(
        np.concatenate([[0, 0], np.arange(1 + circuit.inputs)])[None].astype(np.uint32)
    )
    for template in templates:
        own_copies = np.concatenate(copies.pop(template))
        count = len(template.rows[0][0]) - 1
        inserted = np.zeros(count + 1, np.uint32)  # the rows of the calls before each of its own
        called_rows = 0
        for call in template.calls:
            first_row = own_copies[:, :1] + (call.rows_before + called_rows)
            shift = own_copies[:, 1:2] + (call.first_wire - 1 - call.template.inputs) % 2**32
            given = _in_each_copy(
                own_copies, np.concatenate([np.zeros(1, np.uint32), call.arguments])
            )
            copies[call.template].append(np.hstack([first_row, shift, given]))
            inserted[call.rows_before] += call.template.constraints
            called_rows += call.template.constraints
        places = np.arange(count, dtype=np.uint32) + np.cumsum(inserted[:-1], dtype=np.uint32)
        places = np.concatenate([places + np.uint32(first) for first in first_rows.values()])
        blocks.append(Block(_stacked(template, first_rows), places, own_copies))
    return blocks


def _from_the_top(circuit: Template) -> list[Template]:
    return [circuit, *reversed(circuit.sub_circuits())]


def _words_of_rows(template: Template) -> int:
    return sum(starts.size + terms.size for starts, terms in template.rows[:2])


def _in_each_copy(copies: Indices, wires: Indices) -> Indices:
    """The circuit's number for each of a template's wires, with a row for each of its copies."""
    given = copies[:, Block.HEAD :]
    looked_up = given[:, np.minimum(wires, given.shape[1] - 1)]
    return np.where(wires < given.shape[1], looked_up, wires + copies[:, 1:2])


def _stacked(template: Template, matrices: Iterable[int]) -> SparseMatrix:
    all_starts, all_terms = zip(*(template.rows[matrix] for matrix in matrices), strict=True)
    starts = np.cumsum(np.concatenate([[0], *map(np.diff, all_starts)]), dtype=np.uint32)
    coefficients = montgomery(template.curve, *template.coefficients)
    return SparseMatrix(template.curve, starts, np.concatenate(all_terms), coefficients)

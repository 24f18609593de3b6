"""When a key's MSMs get tables, which cost about a hundred proofs' savings to build."""

from dataclasses import dataclass, replace

from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.groth16.layout import Layout
from cuzk_nb.pipeline.tuning import Tuning

_FEWEST_PROOFS = 32
"""No table pays sooner, so none is even planned."""

_SPARE_SHARE = 0.5
"""Tables may take this much of the memory that the key and its proofs leave."""


@dataclass
class Demand:
    """What a key has been asked for, on one device."""

    proofs: int = 0
    dense: int = 0
    """The most values above one that a witness has had."""

    def is_dense(self, key: ProvingKey) -> bool:
        """If not, the witness's MSMs are mostly sums of ones, which no table helps."""
        return 4 * self.dense >= key.wires

    def stage(self, key: ProvingKey, tuning: Tuning) -> tuple[int, bool] | None:
        """While this stays the same, the choice of tables need not be made again."""
        if tuning.tables == "never" or (tuning.tables == "auto" and self.proofs < _FEWEST_PROOFS):
            return None
        return self.proofs.bit_length() * (tuning.tables == "auto"), self.is_dense(key)


def with_tables(
    layout: Layout, tuning: Tuning, demand: Demand, budget: int, before: Layout | None
) -> Layout:
    """Under "auto" a table is built once the proofs so far, this run's included, would have paid
    for it. Then the total is never much over twice the best in hindsight. A built table is kept.
    """
    if layout.streamed or tuning.tables == "never":
        return layout
    built = {} if before is None else before.tables
    tables = {name: table for name, table in built.items() if name in layout.queries}
    if demand.stage(layout.key, tuning) is not None:
        names = list(layout.queries) if demand.is_dense(layout.key) else ["h"]
        names = [name for name in names if name not in tables]
        spare = _SPARE_SHARE * (budget - replace(layout, tables=dict(tables)).total_bytes)
        copies = 1 + int(spare // (sum(layout.queries[x].points.nbytes for x in names) or 1))
        for name in names:
            msm = layout.msm(name, demand.dense)
            table = layout.backend.choose_table(msm, layout.limits, copies)
            if table.copies > 1 and (tuning.tables == "always" or demand.proofs >= table.payback):
                tables[name] = table
    larger = replace(layout, tables=tables)
    return larger if larger.total_bytes <= budget else layout

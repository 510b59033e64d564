"""marimo notebooks. Their cells are functions, which run in the order that their names require."""

from __future__ import annotations

from nbpatch.analysis import statements
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.moments import Unit
from nbpatch.notebook.marimo import cells_in, running_order


def run_cells(machine: Machine, unit: Unit) -> None:
    """Run the cells among the file's own variables, as marimo does."""
    with machine.within(unit, machine.main):
        for cell in running_order(cells_in(unit.tree)) or ():
            if not cell.is_disabled:
                statements.run_block(machine, cell.body)

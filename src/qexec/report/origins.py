"""What someone needs to repeat a result: the data as read, the circuits as run, and versions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from qexec.formats.run_files import Provenance
from qexec.report.cells import Cell, PageTable, facts_table, some
from qexec.report.wording import NONE, counted, setting_value

_MOST_NAMES, _MOST_TILES = 64, 32
Origins = Sequence[tuple[str, Provenance]]
"""Each with the name of its run or evaluation."""


def read_table(read: Mapping[str, Any] | None) -> PageTable:
    """From the `data` of a summary, which older runs and minimisations lack."""
    if not read:
        return PageTable("", [], [])
    inputs, label = read["example"]["inputs"], read["example"]["label"]
    cells = ["(missing)" if cell is None else cell for cell in inputs]
    facts = {
        "source": read["source"],
        "encoding": read["encoding"],
        "rows": read["rows"],
        "rows left out": read["rows_left_out"] and f"{read['rows_left_out']:,}, with no words",
        "label column": read["label"] or "given apart",
        "classes": some([f"{c['label']} ({c['rows']:,})" for c in read["classes"]], _MOST_NAMES),
        "range of the target": read["range"] and "{:g} to {:g}".format(*read["range"]),
        "columns used": some([*map(_column, read["columns"])], _MOST_NAMES),
        "columns left out": some(
            [f"{column['name']} ({column['reason']})" for column in read["left_out"]], _MOST_NAMES
        ),
        "first row": f"{some(cells)} → {label}",
    }
    caption = "The rows that were given for training, before any were held out."
    shown = {name: value for name, value in facts.items() if value}
    return facts_table("What was read", shown, caption)._replace(wordy=True)


def _column(column: Mapping[str, Any]) -> str:
    notes = ["categories"] * (column["kind"] == "category")
    notes += [f"{column['missing']:,} missing"] * bool(column["missing"])
    return f"{column['name']} ({', '.join(notes)})" if notes else str(column["name"])


def circuits_table(origins: Origins) -> PageTable:
    """The qubits and gates that each run or evaluation really used."""
    rows, shapes = [], 1
    for name, origin in origins:
        if circuits := origin.circuits:
            tiles, shapes = circuits.physical_qubits or [], max(shapes, circuits.shapes)
            places = [" ".join(map(str, tile)) for tile in tiles]
            by_name = ", ".join(f"{count:,} {gate}" for gate, count in circuits.gates.items())
            rows.append(
                [
                    Cell(name, counted(circuits.shapes, "shape") * (circuits.shapes > 1)),
                    Cell(origin.device or NONE),
                    Cell(setting_value(circuits.qubits)),
                    Cell(
                        some(places, _MOST_TILES) or NONE, f"{len(tiles)} tiles" * (len(tiles) > 1)
                    ),
                    Cell(setting_value(circuits.two_qubit_gates)),
                    Cell(setting_value(sum(circuits.gates.values())), by_name),
                ]
            )
    header = ["", "device", "qubits", "physical qubits", "two-qubit gates", "all gates"]
    caption = (
        "For one copy of the circuit. On physical qubits the gates are the device's own, after "
        "routing. Elsewhere they are the simplified form that the backend was given."
    )
    caption += " With several shapes, each figure is that of the largest." * (shapes > 1)
    return PageTable("Compiled circuits", header, rows, caption, len(rows) > 12, True)


def versions_table(origins: Origins) -> PageTable:
    """Each library's version and, if there were several, which runs used each."""
    users: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, origin in origins:
        for library, version in origin.versions.items():
            users[library][version].append(name)
    rows = [
        [Cell(library), Cell(version, some(names, 6) * (len(versions) > 1))]
        for library, versions in users.items()
        for version, names in versions.items()
    ]
    return PageTable("Versions", [], rows)

"""What a real device and its emulator share: placement, tiling, and the forecast of both."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from qexec.backends.contract import Backend, Placement
from qexec.budget.usage import Usage
from qexec.circuits.lowering import Rewritten
from qexec.circuits.simplify import device_slot_map, simplify_for_device
from qexec.circuits.template import Template
from qexec.errors import InputError
from qexec.hardware.chip import Chip
from qexec.hardware.compiler import as_run_on, compile_for
from qexec.hardware.tiling import TiledCircuit, calibration_pubs, tiled_circuit
from qexec.measurements.request import Batch, Workload
from qexec.measurements.samples import CALIBRATION_SHOTS
from qexec.providers import chunking
from qexec.providers.ibm.job_limits import JobStyle, ibm_limits
from qexec.support.arrays import Floats, Ints


class Placed(NamedTuple):
    """The rows of one shape in a request."""

    tiling: TiledCircuit
    rows: Ints
    angles: Floats
    """The slots of the shape as `rewrite` gives it."""


class ChipBackend(Backend):
    def __init__(self, name: str, chip: Chip, tiles: int | None, style: JobStyle) -> None:
        """With `None` for the tiles, each circuit gets as many as fit."""
        self.name, self.chip, self._tiles, self._style = name, chip, tiles, style
        self._limits, self._most_tiles = ibm_limits(style), tiles or chip.n_qubits

    def rewrite(self, template: Template) -> Rewritten:
        return simplify_for_device(as_run_on(self.chip, template))

    def check(self, templates: Sequence[Template]) -> None:
        style, tiles = self._style, self._tiles
        for template in templates:
            compiled = compile_for(self.chip, template)
            if not compiled.best.form.measured:
                raise InputError("The circuit measures nothing. Read at least one qubit.")
            features, size = template.dynamic_features, len(compiled.best.qubits)
            if features and (style.twirling or style.dynamical_decoupling):
                raise InputError(
                    f"--twirling and --dynamical-decoupling do not suit a circuit with a "
                    f"{features[0]}. Leave them out."
                )
            if style.twirling and _turns_meet_at_a_barrier(self.rewrite(template).template):
                raise InputError(
                    "--twirling would merge one-qubit gates that this circuit's barriers keep "
                    "apart. Leave it out, or remove the barriers."
                )
            if tiles and (fit := compiled.capacity(tiles)) < tiles:
                raise InputError(
                    f"--tiles {tiles}: {self.chip.name} has well-calibrated room for only "
                    f"{fit} of a circuit with {features[0] if features else f'{size} qubits'}. "
                    f"Use --tiles auto."
                )

    def forecast(self, workload: Workload) -> Usage:
        return self._cost(self._tilings(workload, self._most_tiles), workload.shots)

    def least_wall_seconds(self, usage: Usage) -> float | None:
        if not usage.qpu_seconds:
            return None
        minutes = (usage.jobs - 1) // (self._limits.jobs_per_minute or usage.jobs)
        return max(usage.qpu_seconds, minutes * 60.0)

    def describe(self, workload: Workload) -> dict[str, Any]:
        """Sizes are those of the largest shape, after routing."""
        best = [compile_for(self.chip, template).best for template in workload.templates]
        widest = max(best, key=lambda tile: len(tile.qubits))
        chosen, alone, tiled = (
            self._tilings(workload, most) for most in (self._most_tiles, 1, self.chip.n_qubits)
        )
        plain, saved = self._cost(alone, workload.shots), self._cost(tiled, workload.shots)
        return {
            "device": self.chip.name,
            "qubits": len(widest.qubits),
            "physical_qubits": list(widest.qubits),
            "two_qubit_gates": max(sum(g.is_two_qubit_gate for g in t.form.gates) for t in best),
            "tiles": max(len(tiling.tiles) for tiling, _ in chosen),
            "tiles_if_auto": max(len(tiling.tiles) for tiling, _ in tiled),
            "tiling_divides_shots_by": round(plain.shots / saved.shots, 2),
            "tiling_divides_qpu_seconds_by": round(
                (plain.qpu_seconds or 1) / (saved.qpu_seconds or 1), 2
            ),
        }

    def compiled(self, workload: Workload) -> tuple[list[Template], Placement | None]:
        tiled = [tiling.tiles for tiling, _ in self._tilings(workload, self._most_tiles)]
        widest = max(tiled, key=lambda tiles: len(tiles[0].qubits))
        placement = Placement(self.chip.name, [list(tile.qubits) for tile in widest])
        return [tiles[0].form for tiles in tiled], placement

    def _tilings(self, workload: Workload, most_tiles: int) -> list[tuple[TiledCircuit, int]]:
        return [
            (tiled_circuit(compile_for(self.chip, template), count, most_tiles), count)
            for template, count in zip(workload.templates, workload.rows.tolist(), strict=True)
            if count
        ]

    def _cost(self, tilings: list[tuple[TiledCircuit, int]], shots: int) -> Usage:
        pubs = [tiling.blank_pub(rows) for tiling, rows in tilings]
        return chunking.forecast(pubs, shots, self._limits)

    def calibration_cost(self) -> Usage:
        return chunking.forecast(calibration_pubs(self.chip), CALIBRATION_SHOTS, self._limits)

    def _place(self, chip: Chip, batch: Batch, most_tiles: int) -> Iterator[Placed]:
        for template, rows, angles in batch.by_template():
            tiling = tiled_circuit(compile_for(chip, template), len(rows), most_tiles)
            form = as_run_on(chip, template)
            slots = angles if form.simplified else device_slot_map(form)(angles)
            yield Placed(tiling, rows, slots)


def _turns_meet_at_a_barrier(form: Template) -> bool:
    """IBM's twirling makes one gate of all that a qubit does between two-qubit gates or delays."""
    turned: set[int] = set()
    fenced_off: set[int] = set()
    for gate in form.gates:
        if gate.is_two_qubit_gate or gate.wait:
            turned -= set(gate.qubits)
            fenced_off -= set(gate.qubits)
        elif gate.name == "Barrier":
            fenced_off |= turned.intersection(gate.qubits)
        elif gate.name == "Ry":
            if gate.qubits[0] in fenced_off:
                return True
            turned.add(gate.qubits[0])
    return False

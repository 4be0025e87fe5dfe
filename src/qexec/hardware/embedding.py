"""A layout that needs no swap, for wide circuits, on which the beam search runs into dead ends."""

from itertools import islice

import numpy as np
import rustworkx

from qexec.hardware.layout import Demand, ErrorRates, Layout

_LEAST_QUBITS = 17
# Steps, not seconds, so that one calibration always gives the same layout.
_MOST_STEPS, _MOST_CANDIDATES = 1_000_000, 2_000


def embedding(demand: Demand, errors: ErrorRates) -> Layout | None:
    """The best of the first ways in which the circuit's pairs are found among the couplers."""
    size, pairs = len(demand.pulses), [(a, b) for (a, b), _ in demand.pairs]
    if size < _LEAST_QUBITS or not pairs:
        return None
    wanted = rustworkx.PyGraph()
    wanted.extend_from_edge_list(pairs)
    wanted.remove_nodes_from([q for q in wanted.node_indices() if not wanted.degree(q)])
    joined, chip = (
        wanted.node_indices(),
        rustworkx.PyGraph.from_adjacency_matrix(1.0 * errors.coupled),
    )
    layouts = []
    for in_order in (True, False):
        found = rustworkx.vf2_mapping(
            chip, wanted, id_order=in_order, subgraph=True, induced=False, call_limit=_MOST_STEPS
        )
        for mapping in islice(found, _MOST_CANDIDATES):
            layouts.append(np.zeros(size, int))
            layouts[-1][list(mapping.values())] = list(mapping.keys())
    if not layouts:
        return None
    own = np.outer(demand.pulses, errors.pulse) + np.outer(demand.readouts, errors.readout)
    every, gates = np.array(layouts), [count for _, count in demand.pairs]
    totals = own[joined, every[:, joined]].sum(1)
    totals += errors.direct[tuple(every[:, side] for side in np.transpose(pairs))] @ gates
    best, free = every[np.argmin(totals)], errors.working.copy()
    free[best[joined]] = False
    for qubit in sorted(set(range(size)).difference(joined)):
        best[qubit] = np.argmin(np.where(free, own[qubit], np.inf))
        free[best[qubit]] = False
    return tuple(best.tolist())

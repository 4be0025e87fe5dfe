"""What `minimize` trains and stores: a circuit's symbols, with no data."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, cast

import numpy as np

from qexec.api.trained import Scored, Scores, Trained
from qexec.errors import InputError
from qexec.formats.model_file import ModelFile
from qexec.formats.schema import require
from qexec.models.variational import VariationalModel
from qexec.objectives.minimum import energy, function_of_outcomes, standard_error
from qexec.objectives.objective import Objective
from qexec.support.arrays import Array
from qexec.support.facts import shown_briefly
from qexec.training.problem import Split

_MOST_SHOWN = 8


@shown_briefly(lambda it: {"cost": it.cost, "parameters": len(it.weights)})
@dataclass(frozen=True, eq=False)
class Minimised(Trained):
    """A circuit with the values that `minimize` found for its symbols. `parameters` has them."""

    task = "minimum"
    schema = ModelFile
    if_empty = "There is no minimum to report."

    model: VariationalModel
    _: KW_ONLY
    cost: Any = "energy"
    """`energy`, or `function` for one of your own, which a file cannot hold."""

    @property
    def split(self) -> Split:
        return Split(self.model.only_row, np.zeros(1, int))

    def objective(self, cost: Any, exact: bool) -> Objective:
        template = self.model.template
        if callable(cost):
            return function_of_outcomes(cost, template, exact)
        if cost is not None or self.cost != "energy" or not template.observed:
            raise InputError("cost= must be a JAX function of the probabilities or expectations.")
        return energy(template.observed)

    def takes(self, targets: Array) -> bool:
        return len(targets) == 1

    def summarise(self, objective: Objective, scored: Mapping[str, Scored]) -> Scores:
        minimum = error = None
        if scored and not (tally := scored["train"].tally).empty[0]:
            minimum = float(objective.costs(tally, None)[0])
            error = standard_error(objective, tally, self.model.template.observed)
        found = {"minimum": minimum, "standard_error": error, "cost": minimum}
        return Scores(found | {"parameters": self.parameters if scored else None})

    def headline(self, summary: Mapping[str, Any]) -> dict[str, Any]:
        named = [f"{name} = {value:.6g}" for name, value in summary["parameters"].items()]
        rest = f" and {len(named) - _MOST_SHOWN:,} more" * (len(named) > _MOST_SHOWN)
        return {
            "minimum": summary["minimum"] and f"{summary['minimum']:.7g}",
            "standard_error": summary["standard_error"] or None,
            "parameters": ", ".join(named[:_MOST_SHOWN]) + rest,
        }

    def _check_parts_fit(self) -> None:
        require(isinstance(cast(Any, self.model), VariationalModel), "its model takes data")
        require(self.cost in ("energy", "function"), "its cost does not fit its model")
        super()._check_parts_fit()

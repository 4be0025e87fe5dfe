"""`qexec check`: do shots agree with exact simulation?"""

from dataclasses import dataclass
from typing import Any, Literal, Unpack, cast, overload

import numpy as np

from qexec.api.loading import load_trained
from qexec.api.predictor import AnyPredictor, Predictor
from qexec.api.results import Estimates, Prediction
from qexec.api.runs import Run
from qexec.api.trained import Trained
from qexec.budget.forecast import Forecast
from qexec.errors import InputError
from qexec.objectives.intervals import intervals, survival_intervals
from qexec.objectives.regression import MeanBit
from qexec.options.describing import documented
from qexec.options.keywords import CheckKeywords, DataKeywords, PredictKeywords
from qexec.options.parsing import only, parse_keywords
from qexec.support.arrays import Floats, Ints
from qexec.support.facts import shown_briefly
from qexec.support.files import PathLike

# How often a right backend fails the check, however many rows there are.
_FALSE_ALARMS = 1e-3
_ROUNDING = 1e-5


@shown_briefly(lambda found: found.facts)
@dataclass(frozen=True)
class Agreement:
    """How a backend's shots compare with exact simulation."""

    agrees: bool
    """Whether all lies within shot error. A right backend fails one check in a thousand."""
    rows: int
    """How many were compared."""
    differing_rows: list[int]
    """Positions of the rows whose probabilities or survival lie outside shot error."""
    largest_difference: float
    """In any class probability or, for a regressor, in the chance that a readout bit is 1."""
    bias: float
    """The mean probability that shots give to the exact prediction, less the exact one."""
    biased: bool
    """Whether that mean lies outside shot error, which it can when no single row does."""
    empty_rows: int
    """Those in which no shot survived."""
    jobs: int
    """Spent by this call, as are the shots and seconds. See `Usage`."""
    shots: int
    qpu_seconds: float | None

    @property
    def facts(self) -> dict[str, Any]:
        """The figures worth printing."""
        return vars(self) | {"differing_rows": len(self.differing_rows)}


@overload
def check(
    run: PathLike | Run[Any] | AnyPredictor,
    data: Any,
    *,
    dry_run: Literal[False] = False,
    **keywords: Unpack[CheckKeywords],
) -> Agreement: ...
@overload
def check(
    run: PathLike | Run[Any] | AnyPredictor,
    data: Any,
    *,
    dry_run: Literal[True],
    **keywords: Unpack[CheckKeywords],
) -> Forecast: ...
@overload
def check(
    run: PathLike | Run[Any] | AnyPredictor,
    data: Any,
    *,
    dry_run: bool,
    **keywords: Unpack[CheckKeywords],
) -> Agreement | Forecast: ...
@documented(CheckKeywords)
def check(
    run: PathLike | Run[Any] | AnyPredictor,
    data: Any,
    *,
    dry_run: bool = False,
    **keywords: Unpack[CheckKeywords],
) -> Agreement | Forecast:
    """Compare a shot backend, `aer` by default, with exact simulation of the same weights.

    Args:
        run: A run folder, a model file, a `Run`, a `Classifier` or a `Regressor`.
        data: A file, or rows or sentences in memory.
    """
    run = run.model if isinstance(run, Run) else run
    predictor = run if isinstance(run, Trained) else load_trained(run)
    if not isinstance(predictor, Predictor):
        raise InputError("A check needs a classifier or a regressor, which takes rows of data.")
    given = parse_keywords(CheckKeywords, keywords)
    options = only(PredictKeywords, {"backend": "aer", **given, "extra_shots": 0})
    if options["backend"] == "qujax" and not options.keys() & {"shots", "device", "noise_model"}:
        raise InputError("Exact simulation would be compared with itself. Add --shots or --device.")
    dataset = predictor.read(data, labelled=False, **only(DataKeywords, given))
    # Exact first: if that is refused, no shot has been spent.
    exact = predictor.infer(dataset, backend="qujax", precision="float64", dry_run=dry_run)
    sampled = predictor.infer(dataset, dry_run=dry_run, **options)
    if isinstance(exact, Forecast) or isinstance(sampled, Forecast):
        return cast(Forecast, sampled)
    return _compare(_by_class(exact), _by_class(sampled), (given.get("tolerance") or 0) + _ROUNDING)


def _by_class(found: Prediction | Estimates) -> Prediction:
    """A regressor's value is affine in the chance that a readout bit is 1."""
    if isinstance(found, Prediction):
        return found
    decoding, miss = MeanBit.of(found.tally.counts.shape[1]), np.full(len(found.values), 0.05)
    return Prediction((0, 1), found.survival, found.spent, found.tally, decoding, miss)


def _compare(exact: Prediction, sampled: Prediction, tolerance: float) -> Agreement:
    tally, (rows, n_classes) = sampled.tally, exact.probabilities.shape
    miss = _FALSE_ALARMS / 2 / (rows * (n_classes + 1))

    def outside(bounds: tuple[Floats, Floats], truth: Floats) -> Any:
        return ((truth < bounds[0] - tolerance) | (truth > bounds[1] + tolerance)).any(1)

    if tally.shots is None:  # Exact noise has no shot error.
        bounds = (sampled.probabilities,) * 2, (sampled.survival[:, None],) * 2
    else:
        bounds = intervals(tally, sampled.decoding, miss), survival_intervals(tally, miss)
    differing = outside(bounds[0], exact.probabilities) & ~exact.empty
    differing |= outside(bounds[1], exact.survival[:, None])
    scored = np.flatnonzero(~sampled.empty & ~exact.empty)
    gaps = (sampled.probabilities - exact.probabilities)[scored]
    bias, allowed = _bias(exact.probabilities[scored], sampled, scored)
    biased, spent = abs(bias) > allowed + tolerance, sampled.spent
    return Agreement(
        not differing.any() and not biased,
        rows,
        np.flatnonzero(differing).tolist(),
        float(np.abs(gaps).max(initial=0)),
        bias,
        biased,
        int(tally.empty.sum()),
        spent.jobs,
        spent.shots,
        spent.qpu_seconds,
    )


def _bias(truth: Floats, sampled: Prediction, rows: Ints) -> tuple[float, float]:
    """The mean gap over all kept shots of these rows, and Bernstein's bound on it."""
    if not len(rows):
        return 0.0, 0.0
    tally, decoding = sampled.tally.take(rows), sampled.decoding
    leader, kept = (np.arange(len(rows)), truth.argmax(1)), tally.kept
    gaps = (decoding.shares(tally) - truth)[leader]  # Unclipped, or mitigation would look biased.
    if tally.shots is None:
        return float(gaps.mean()), 0.0
    variance, level = kept @ (truth[leader] * (1 - truth[leader])), np.log(4 / _FALSE_ALARMS)
    if tally.mitigated:
        variance = max(variance, decoding.scatter(tally)[leader].sum() + kept @ gaps**2)
        # All rows share one calibration, so its error does not average out.
        variance += (kept @ tally.calibration_variance**0.5) ** 2
    bound = level / 3 + np.sqrt(level**2 / 9 + 2 * level * variance)
    return float(kept @ gaps / kept.sum()), float(bound / kept.sum())

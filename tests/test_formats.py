"""Models and runs that earlier commits stored still open, whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from formats.make import angles, answers

import qexec
from qexec.formats.versions import FORMAT_VERSION
from qexec.models.registry import _CLASSES

SAMPLES = sorted(path.parent for path in Path(__file__).parent.glob("formats/*/*/model.json"))
MINIMA = [run for run in SAMPLES if run.name == "variational"]


def test_every_version_is_kept_and_the_current_one_has_every_kind_of_model():
    assert {int(run.parent.name) for run in SAMPLES} == set(range(1, FORMAT_VERSION + 1))
    assert {run.name for run in SAMPLES if run.parent.name == str(FORMAT_VERSION)} >= {
        *_CLASSES,
        "regression",
    }


@pytest.mark.parametrize("stored", MINIMA, ids=lambda run: run.parent.name)
def test_a_stored_minimum_opens_and_resumes(stored, tmp_path):
    expected = json.loads((stored / "expected.json").read_text())
    assert qexec.load(stored).parameters == expected["parameters"]
    resumed = qexec.resume(shutil.copytree(stored, tmp_path / "run"), steps=5)
    assert resumed.minimum == pytest.approx(expected["after_five_steps"], abs=1e-4)


@pytest.mark.parametrize(
    "stored", sorted({*SAMPLES} - {*MINIMA}), ids=lambda run: f"{run.parent.name}-{run.name}"
)
def test_a_stored_run_predicts_the_same_and_resumes(stored, tmp_path):
    expected = json.loads((stored / "expected.json").read_text())
    own = {"angles": angles} if stored.name == "function" else {}
    model, inputs = qexec.load(stored, **own), expected["inputs"]
    assert model.predict(inputs).tolist() == pytest.approx(expected["labels"], abs=1e-3)
    np.testing.assert_allclose(answers(model, inputs), expected["probabilities"], atol=1e-5)

    resumed = qexec.resume(shutil.copytree(stored, tmp_path / "run"), steps=5, **own)
    assert [progress.step for progress in resumed.history] == [1, 2, 3, 4, 5]
    if not resumed.summary["shots"]:  # On other hardware, rounding may change which shots fall.
        found = answers(resumed.model, inputs)
        np.testing.assert_allclose(found, expected["after_five_steps"], atol=1e-2)

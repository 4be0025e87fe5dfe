"""Options reach the right backend, and none is ignored in silence."""

from functools import partial

import pytest
from pytket import Circuit
from qiskit_aer.noise import NoiseModel

import qexec
from qexec.api.routes import _APPLIES
from qexec.errors import InputError, QexecWarning
from qexec.options.keywords import ProfileKeywords

EMULATED = {"backend": "aer", "device": "fake_manila"}


def test_every_option_says_where_it_applies():
    everywhere = {"backend", "max_shots", "max_jobs", "seed", "profile"}
    assert set(_APPLIES) | everywhere == set(ProfileKeywords.__annotations__)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "fake_manila", "tiles": 2}, "tiles= has no effect on exact qujax"),
        ({"eval_shots": 10}, "eval_shots= has no effect"),
        ({"backend": "aer", "tiles": "auto"}, "tiles= has no effect on aer without a device"),
        ({"backend": "aer", "max_qpu_seconds": 5}, "max_shots= works anywhere"),
        ({"backend": "aer", "mitigate_readout": True}, "mitigate_readout= has no effect"),
        ({"backend": "aer", "precision": "float64"}, "It needs backend='qujax'"),
        ({"backend": "pytket", "tiles": 2}, "tiles= has no effect on a pytket backend"),
        ({"noise_model": NoiseModel(), **EMULATED}, "noise_model= has no effect"),
        ({"noise_model": NoiseModel(), **EMULATED}, "and no device="),
        ({"twirling": True, **EMULATED}, "twirling= has no effect"),
        ({"dynamical_decoupling": "XX", **EMULATED}, "dynamical_decoupling= has no effect"),
        ({"mode": "batch", **EMULATED}, "mode= has no effect"),
        ({"instance": "mine", **EMULATED}, "instance= has no effect"),
        ({"journal": "jobs.jsonl", **EMULATED}, "journal= has no effect"),
        ({"backend": "ibmq"}, "needs a device="),
        ({"backend": "aer", "device": "fake_kingstn"}, "Did you mean 'fake_kingston'"),
        ({"backend": "ibmq", "device": "kingston"}, "Did you mean 'fake_kingston'"),
        ({"backend": "aer", "device": "zzz"}, "`qexec backends` lists them"),
        ({"backend": "Aer"}, "Did you mean 'aer'"),
        ({"backend": 3}, "not int"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        qexec.backend(**options)


def test_a_snapshot_on_ibmq_rehearses_the_same_flags_and_says_so(tmp_path):
    flags = {"twirling": True, "dynamical_decoupling": "XY4", "mode": "batch", "instance": "mine"}
    options = {"backend": "ibmq", "device": "fake_manila", "journal": tmp_path / "jobs.jsonl"}
    with pytest.warns(QexecWarning, match="rehearsal"):
        result = qexec.run(Circuit(1).X(0), shots=100, max_qpu_seconds=5, **flags, **options)
    assert result.counts.sum() == 128  # IBM's twirling rounds shots up.
    assert not list(tmp_path.iterdir())


def test_an_option_of_another_call_is_refused():
    model = qexec.train("circle", steps=0).model
    for call, option in [
        (partial(qexec.train, "circle"), "extra_shots"),
        (partial(model.evaluate, "circle"), "extra_shots"),
        (partial(qexec.check, model, "circle"), "extra_shots"),
        (partial(model.predict, "circle"), "eval_shots"),
        (partial(qexec.check, model, "circle"), "eval_shots"),
    ]:
        with pytest.raises(InputError, match=f"{option}.* has no effect"):
            call(backend="aer", **{option: 8})
    with pytest.raises(InputError, match="extra_shots"):
        model.predict("circle", backend="aer", extra_shots=10**20)

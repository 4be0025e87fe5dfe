"""A circuit as a PyTorch module, on any backend. It needs the `torch` extra."""

from collections.abc import Mapping
from typing import Any, Self, Unpack

import numpy as np

from qexec.api.layer_circuit import LayerCircuit
from qexec.api.layer_passes import Passes
from qexec.api.symbol_values import numbers_by_name
from qexec.budget.forecast import Forecast
from qexec.budget.usage import Usage
from qexec.circuit_files.given import CircuitLike
from qexec.errors import InputError, listing, needing_extra
from qexec.options.describing import documented
from qexec.options.keywords import LayerKeywords, PassKeywords
from qexec.options.parsing import only, parse_keywords
from qexec.support.arrays import Floats

with needing_extra("torch"):
    import torch
    from torch.autograd.function import once_differentiable

__all__ = ["QuantumLayer"]

_FIRST_SPREAD = 0.3


class QuantumLayer(torch.nn.Module):
    """Maps (..., features) inputs to (..., outputs) probabilities or expectation values.

    Gradients reach the inputs and the weights. On shots, a forward pass is one job and a backward
    pass is one more. The caps cover every pass of the layer and of its deep copies.

    Attributes:
        weight: The trained symbols, in the order of `symbols`, and in the circuit's own units.
        symbols: Their names.
        in_features: The size of the input's last axis.
        out_features: The number of outcomes or observables.
    """

    weight: torch.Tensor

    @documented(LayerKeywords)
    def __init__(
        self,
        circuit: CircuitLike,
        observables: Any = None,
        *,
        init: Mapping[Any, Any] | None = None,
        dtype: torch.dtype | None = None,
        **keywords: Unpack[LayerKeywords],
    ) -> None:
        """Open the backend, and check that the circuit can run there. Nothing is spent.

        Args:
            circuit: A pytket or Qiskit circuit, or the path of a circuit file. Symbols named x0,
                x1, ..., or those in `inputs`, take the features. All others are trained.
            observables: One or a list, as for `qexec.expect`. With none, the layer gives the
                probabilities of the readout.
            init: First values of trained symbols, by name. PyTorch's generator draws the rest.
            dtype: Of the weights; PyTorch's default if left open.
        """
        super().__init__()
        options = parse_keywords(LayerKeywords, keywords)
        self._circuit = own = LayerCircuit.of(circuit, observables, options)
        self.symbols, self.in_features, self.out_features = (
            own.trained,
            own.n_features,
            own.n_outputs,
        )
        given = numbers_by_name(init, "init")
        if unknown := [name for name in given if name not in own.trained]:
            raise InputError(
                f"--init names {listing(unknown)}, but the trained symbols are "
                f"{listing(own.trained) or 'none'}."
            )
        drawn = (_FIRST_SPREAD * torch.randn(len(own.trained), device="cpu")).tolist()
        first = torch.tensor([*map(given.get, own.trained, drawn)], dtype=dtype)
        if own.trained:
            self.weight = torch.nn.Parameter(first)
        else:  # It still follows the module's type and device.
            self.register_buffer("weight", first, persistent=False)
        self.run_on(**only(PassKeywords, options))

    @documented(PassKeywords)
    def run_on(self, **keywords: Unpack[PassKeywords]) -> Self:
        """Move this layer, with its weights, to another backend. No earlier option is kept."""
        options = parse_keywords(PassKeywords, keywords)
        # Drawn on every backend, so that the choice of one changes no other random number.
        seed = int(torch.randint(2**62, (), device="cpu"))
        self._passes = Passes(self._circuit.normal.template, options, seed)
        return self

    def forward(self, inputs: torch.Tensor | None = None) -> torch.Tensor:
        """Run the circuit for each row.

        Args:
            inputs: (..., features). A circuit with no inputs needs none.
        """
        inputs = self._checked(inputs)
        shape, n_rows = (*inputs.shape[:-1], self.out_features), inputs.shape[:-1].numel()
        dtype = torch.promote_types(inputs.dtype, self.weight.dtype)
        if not n_rows:
            return inputs.sum(-1, keepdim=True).expand(shape) + self.weight[:0].sum()
        rows = inputs.reshape(n_rows, -1) if self.in_features else inputs.new_zeros(1, 0)
        outputs: torch.Tensor = _Pass.apply(  # type: ignore[no-untyped-call]
            rows, self.weight, self._circuit, self._passes, self._wanted(rows), dtype
        )
        return (outputs if self.in_features else outputs.repeat(n_rows, 1)).reshape(shape)

    def dry_run(self, inputs: torch.Tensor | None = None) -> Forecast:
        """Say what one step would spend: a forward pass, and the backward pass that it would need.

        Args:
            inputs: A batch as the layer would get it, with `requires_grad` if layers before it
                are trained. Under `torch.no_grad()` only the forward pass counts.
        """
        inputs = self._checked(inputs)
        rows = max(inputs.shape[:-1].numel(), 1) if self.in_features else 1
        return self._passes.forecast(rows, self._wanted(inputs))

    @property
    def spent(self) -> Usage:
        """The jobs, shots and seconds that its backend has used."""
        return self._passes.spent

    @property
    def values(self) -> dict[str, float]:
        """The weights by name, as `qexec.run`, `qexec.kernel` and `init` take them."""
        return dict(zip(self.symbols, self.weight.tolist(), strict=True))

    def close(self) -> None:
        """End any session on the device, and mark the journal's jobs as delivered."""
        self._passes.close()

    def extra_repr(self) -> str:
        """For printing a model."""
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, weights={len(self.symbols)}"

    def _checked(self, inputs: torch.Tensor | None) -> torch.Tensor:
        inputs = self.weight.new_zeros(0) if inputs is None else inputs
        if not isinstance(inputs, torch.Tensor) or inputs.is_complex():
            raise InputError("The input must be a tensor of real numbers. Use torch.as_tensor.")
        self._circuit.check_shape(tuple(inputs.shape))
        return inputs

    def _wanted(self, inputs: torch.Tensor) -> frozenset[int]:
        on = torch.is_grad_enabled()
        return self._circuit.slots_of(on and inputs.requires_grad, on and self.weight.requires_grad)


class _Pass(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        rows: torch.Tensor,
        weight: torch.Tensor,
        circuit: LayerCircuit,
        passes: Passes,
        wanted: frozenset[int],
        dtype: torch.dtype,
    ) -> torch.Tensor:
        point = _as_array(rows), _as_array(weight)
        done = passes.forward(circuit.batch(*point), dtype == torch.float64, wanted)
        ctx.kept = circuit, passes, wanted, point, done
        ctx.kinds = [{"dtype": each.dtype, "device": each.device} for each in (rows, weight)]
        return torch.tensor(circuit.outputs(done.tally), dtype=dtype, device=rows.device)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, slopes: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        circuit, passes, wanted, point, done = ctx.kept
        in_angles = passes.backward(done, circuit.in_shares(_as_array(slopes)), wanted)
        ways = zip(
            (circuit.in_inputs, circuit.in_weights), ctx.needs_input_grad, ctx.kinds, strict=False
        )
        found = (
            torch.as_tensor(way(*point, in_angles), **kind) if needed else None
            for way, needed, kind in ways
        )
        return *found, None, None, None, None


def _as_array(tensor: torch.Tensor) -> Floats:
    """A copy, which later changes in place cannot reach."""
    return np.asarray(tensor.detach().to("cpu", torch.float64, copy=True).numpy())

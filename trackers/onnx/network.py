"""The general route: any ONNX policy as the network of a tracker."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError
from mjx_eval.trackers.networks import MISFIT
from mjx_eval.trackers.onnx.file import OnnxFile, Probe
from mjx_eval.trackers.onnx.graph import Graph

log = logging.getLogger(__name__)


class OnnxNetwork:
    """A file translated and proved. `shapes` are those of the inputs that come from outside.

    `state` maps each recurrent input to the output that is its next value. `probe` gives flat
    values for the inputs, and the output must hold `width` values.
    """

    def __init__(
        self,
        file: OnnxFile,
        shapes: Mapping[str, Sequence[int]],
        output: str,
        width: int,
        state: Mapping[str, str],
        probe: Probe,
    ) -> None:
        outputs = [output, *state.values()]
        self._graph = Graph(file, outputs)
        self._shapes = {name: file.inputs[name].least_shape for name in state} | dict(shapes)
        self._dtypes = {
            name: jax.dtypes.canonicalize_dtype(i.dtype) for name, i in file.inputs.items()
        }
        self.weights = self._graph.weights
        self.start = [np.zeros(self._shapes[name], self._dtypes[name]) for name in state]
        self._state = list(state)
        _, read = file.needed_for(outputs)
        if unfed := [name for name in file.inputs if name in read and name not in self._shapes]:
            raise InputError(
                f"nothing feeds the input {unfed[0]!r} of {file.path}; in a TOML file, list its"
                " terms under [inputs], or under [state] the output that it comes from"
            )

        def feeds(random: np.random.Generator) -> dict[str, np.ndarray]:
            flat = {name: random.normal(0, 0.3, self._shapes[name]) for name in state}
            return {n: a.reshape(self._shapes[n]) for n, a in (flat | probe(random)).items()}

        try:
            found, *after = file.prove(self._graph, self.weights, outputs, feeds)
        except ValueError as error:
            raise InputError(
                f"{file.path} fails the check of its translation to JAX ({error}); export it"
                " in float32 and in evaluation mode, with fixed shapes"
            ) from error
        if found.size != width:
            raise InputError(
                f"the output {output!r} of {file.path} has {found.size} values where {width} are"
                " needed; check the output's name, and the joints that the policy drives"
            )
        for name, start, array in zip(state, self.start, after, strict=True):
            if array.size != start.size:
                raise InputError(
                    f"the output {state[name]!r} has shape {array.shape} and the input {name!r}"
                    f" {start.shape}; under [state], pair each input with its next value"
                )

    def __call__(
        self, weights: Any, inputs: Mapping[str, Array], state: Sequence[Array] = ()
    ) -> tuple[Array, list[Array]]:
        feeds = dict(inputs) | dict(zip(self._state, state, strict=True))
        feeds = {name: self._as_input(name, array) for name, array in feeds.items()}
        output, *after = self._graph(jax.tree.map(jnp.asarray, weights), feeds)
        return jnp.ravel(output).astype(jnp.float32), [*map(self._as_input, self._state, after)]

    def _as_input(self, name: str, array: Array) -> Array:
        return jnp.reshape(array, self._shapes[name]).astype(self._dtypes[name])


def ported_or_translated(
    file: OnnxFile, port: Callable[[OnnxFile], tuple[Any, Any]], probe: Probe, width: int
) -> tuple[Callable[[Any, Array], Array], Any]:
    """(network, weights): the Flax module that `port` makes if it is proved, else the graph."""
    try:
        module, weights = port(file)
        if file.prove_port(module.apply, weights, probe).size == width:
            return module.apply, weights
        reason = f"it does not give {width} values"
    except MISFIT as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
    name, shape = file.first_input.name, file.first_input.least_shape
    network = OnnxNetwork(
        file, {name: shape}, file.outputs[0], width, {}, lambda random: {name: probe(random)}
    )
    log.warning(
        "%s does not fit the Flax port (%s), so its own graph runs, translated to JAX",
        file.path,
        reason,
    )
    return lambda weights, x: network(weights, {name: x})[0], network.weights

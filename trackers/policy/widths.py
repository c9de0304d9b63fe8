"""Fit a declared observation to a network's input, or say what would make it fit."""

from collections.abc import Iterator

from mjx_eval.support.errors import InputError
from mjx_eval.trackers.onnx.file import OnnxFile
from mjx_eval.trackers.policy.declaration import Policy
from mjx_eval.trackers.policy.layout import Layout, Term
from mjx_eval.trackers.policy.terms import QUANTITIES

_MOST_HINTS = 5


class WidthMismatch(InputError):
    """Holds the policy, so that `mjx-eval inspect` can still show its layout."""

    def __init__(self, message: str, policy: Policy) -> None:
        super().__init__(message)
        self.policy = policy


def fitted_shape(file: OnnxFile, name: str, policy: Policy, row: Term) -> tuple[int, ...]:
    """The shape in which the input `name` takes this row of terms."""
    wanted, width = file.inputs[name], policy.layout.width(row)
    shape = list(wanted.least_shape)
    # An open first axis is the batch. Another open one takes up what is left.
    open_axes = [axis for axis, length in enumerate(wanted.shape) if axis and not length]
    if width == wanted.size:
        return wanted.least_shape
    if open_axes and width % wanted.size == 0:
        shape[open_axes[-1]] = width // wanted.size
        return tuple(shape)
    hints = list(dict.fromkeys(_hints(policy.layout, row, wanted.size)))[:_MOST_HINTS]
    advice = "\n- ".join([". Any of these would fit:", *hints]) if hints else ""
    raise WidthMismatch(
        f"the input {name!r} of {file.path} takes {wanted.size} values, and the observation has"
        f" {width}; check that the weights are this tracker's, and its terms with"
        f" `mjx-eval inspect`{advice}",
        policy,
    )


def _hints(layout: Layout, row: Term, wanted: int) -> Iterator[str]:
    width = layout.width(row)
    missing = wanted - width
    if wanted % width == 0:
        yield f"a history of {wanted // width} frames of the whole observation"
    # A term in a row with a history counts once for each frame.
    uses: dict[Term, int] = {}
    _count_uses(row, 1, uses)
    del uses[row]
    for term, count in uses.items():
        if count * layout.width(term) == -missing:
            yield f"leaving out {term.label}"
    for term, count in uses.items():
        more, rest = divmod(missing, count * layout.width(term) // term.history)
        if term.history > 1 and not rest and term.history + more > 0:
            yield f"a history of {term.history + more} for {term.label}"
    present = {term.source for term in uses if term.quantity}
    absent = [Term(name) for name in QUANTITIES if name not in present and name != "zeros"]
    for count in dict.fromkeys([1, *uses.values()]):
        if names := [term.label for term in absent if count * layout.width(term) == missing]:
            where = f" to the row that appears {count} times" if count > 1 else ""
            yield f"adding one of {', '.join(names)}{where}"


def _count_uses(term: Term, count: int, uses: dict[Term, int]) -> None:
    uses[term] = uses.get(term, 0) + count
    for part in term.parts:
        _count_uses(part, count * term.copies, uses)

"""How a scorer is trained. The CLI's flags come from here, so this imports nothing heavy."""

import math
from dataclasses import dataclass
from typing import Literal

from mjx_eval.support.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The defaults are the paper's. A model option left out is the paper's, or that of `init`."""

    init: str | None = None
    """A scorer to fine-tune: a checkpoint, proxy, or humanscore for the released one."""
    epochs: int = 20
    """Each goes through every pair twice: as it is, and mirrored."""
    batch: int = 8
    """Pairs in a step, over all local devices."""
    learning_rate: float = 1e-4
    """The peak, reached after a tenth of the steps; a cosine then takes it to 0."""
    weight_decay: float = 1e-5
    """AdamW's, on every parameter."""
    seed: int = 0
    """For the starting weights, the order of the pairs, and dropout."""
    blocks: tuple[str, ...] | None = None
    """The feature blocks to read, or their groups: released (the paper's), next, contact."""
    without: tuple[str, ...] = ()
    """Blocks or groups to leave out."""
    window: int | None = None
    """Frames of context, up to the paper's 250. Training reads the start of each pair."""
    downsample_rate: int | None = None
    """Keep every Nth frame (paper: 1)."""
    d_model: int | None = None
    """The Transformer's width (paper: 256)."""
    nhead: int | None = None
    """Attention heads (paper: 8)."""
    num_layers: int | None = None
    """Encoder layers (paper: 4)."""
    dim_feedforward: int | None = None
    """The width of each layer's hidden part (paper: 1024)."""
    pooling: Literal["mean", "max", "cls"] | None = None
    """How a window's frames become one vector (paper: mean)."""
    dropout: float | None = None
    """The share of values dropped in training (paper: 0.1)."""
    architecture: Literal["transformer", "faults"] | None = None
    """The paper's transformer, or the proxy's weighted sum of five faults."""

    def __post_init__(self) -> None:
        lowest = {"epochs": 1, "batch": 1, "learning_rate": 0, "weight_decay": 0, "seed": 0}
        for name, least in lowest.items():
            if not least <= (value := getattr(self, name)) < math.inf:
                raise InputError(f"`{name}=` is {value}; give {least} or more")

"""The authors' checkpoint format."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mjx_eval.scorer.humanscore.model import ScorerConfig
from mjx_eval.support.torch_file import load_torch_file


def read_torch_checkpoint(path: Path) -> tuple[ScorerConfig, dict[str, Any]]:
    checkpoint = load_torch_file(path)
    args, dataset = checkpoint["args"], checkpoint["dataset"]
    sizes = ("d_model", "nhead", "num_layers", "dim_feedforward", "pooling", "downsample_rate")
    config = ScorerConfig(
        tuple(dataset["feature_keys"]), dataset["seq_len"], **{name: args[name] for name in sizes}
    )
    return config, _params(checkpoint["model"], config)


def _params(state: Mapping[str, np.ndarray], config: ScorerConfig) -> dict[str, Any]:
    def array(name: str, *shape: int) -> np.ndarray:
        if state[name].shape != shape:
            raise ValueError(f"{name} has shape {state[name].shape}, not {shape}")
        return np.array(state[name].T, np.float32, order="C")

    def dense(prefix: str, inputs: int, outputs: int) -> dict[str, np.ndarray]:
        kernel = array(f"{prefix}weight", outputs, inputs)
        return {"kernel": kernel, "bias": array(f"{prefix}bias", outputs)}

    def norm(prefix: str) -> dict[str, np.ndarray]:
        return {"scale": array(f"{prefix}weight", d), "bias": array(f"{prefix}bias", d)}

    d, hidden = config.d_model, config.dim_feedforward
    params: dict[str, Any] = {
        "input": dense("feature_proj.0.", config.feature_width, d),
        "input_norm": norm("feature_proj.1."),
        "final_norm": norm("transformer.norm."),
        "head_0": dense("reward_head.0.", d, d // 2),
        "head_1": dense("reward_head.3.", d // 2, d // 4),
        "head_2": dense("reward_head.6.", d // 4, 1),
    }
    if config.pooling == "cls":
        params["cls"] = array("cls_token", 1, 1, d).reshape(1, d)
    for i in range(config.num_layers):
        layer = f"transformer.layers.{i}."
        params[f"layer_{i}"] = {
            "norm1": norm(f"{layer}norm1."),
            "qkv": dense(f"{layer}self_attn.in_proj_", d, 3 * d),
            "mix": dense(f"{layer}self_attn.out_proj.", d, d),
            "norm2": norm(f"{layer}norm2."),
            "linear1": dense(f"{layer}linear1.", d, hidden),
            "linear2": dense(f"{layer}linear2.", hidden, d),
        }
    return params

"""Load a scorer by name, from our own checkpoint or from the authors'; and save one."""

import dataclasses
import hashlib
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from mjx_eval.data.downloads.catalogue import HUMANSCORE_GIT_BLOB, cached_path, git_blob_id
from mjx_eval.scorer.humanscore import faults
from mjx_eval.scorer.humanscore.features import BLOCK_WIDTHS
from mjx_eval.scorer.humanscore.model import HumanScoreModel, Scorer, ScorerConfig
from mjx_eval.scorer.humanscore.torch_checkpoint import read_torch_checkpoint
from mjx_eval.scorer.labels import FIRST_PROXY_SHA256, PROXY_LABEL, PUBLISHED_LABEL
from mjx_eval.support.array_files import load_npz
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import existing, replacing, user_path
from mjx_eval.support.formats import check_version

FORMAT_VERSION = 2  # which added `architecture`
PROXY_PATH = Path(__file__).with_name("proxy.npz")
FILE_NAME = "scorer.npz"  # in a training's folder


def load_scorer(source: str | Path) -> Scorer:
    """`proxy`, `humanscore` once it is fetched, a training's folder or its file, or a `.pt`.

    The label goes by content, so no other file can pass for the released one or the proxy.
    """
    path = _locate(source)
    try:
        config, params = _read(path) if path.suffix == ".npz" else read_torch_checkpoint(path)
        check_config(config)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is not a scorer's checkpoint ({error!r}); give the authors' best.pt,"
            " or a folder that `mjx-eval scorer train` wrote"
        ) from error
    named = str(source) if source in ("proxy", "humanscore") and path.name != FILE_NAME else None
    content, label = path.read_bytes(), "Score"
    digest = hashlib.sha256(content).hexdigest()
    if git_blob_id(content) == HUMANSCORE_GIT_BLOB:
        label = PUBLISHED_LABEL
    elif content == PROXY_PATH.read_bytes() or digest == FIRST_PROXY_SHA256:
        label = PROXY_LABEL
    return Scorer(
        config, {"params": params}, label, path.name, digest, named or os.path.abspath(path)
    )


def _locate(source: str | Path) -> Path:
    if (trained := user_path(source) / FILE_NAME).is_file():  # even if the folder is called `proxy`
        return trained
    if source == "proxy":
        return PROXY_PATH
    if source == "humanscore":
        if not (fetched := cached_path("humanscore")):
            raise InputError("the released scorer is not cached; run `mjx-eval fetch humanscore`")
        return fetched
    path = existing(source, "the scorer")
    if path.is_dir() and not (path := path / FILE_NAME).exists():
        raise InputError(
            f"{source} holds no {FILE_NAME}; give a folder in which `mjx-eval scorer train`"
            " has finished an epoch"
        )
    return path


def check_config(config: ScorerConfig) -> None:
    lowest = dict.fromkeys(["window", "downsample_rate", "nhead", "dim_feedforward"], 1)
    problems = [
        f"{name} is {value}; give {least} or more"
        for name, least in (lowest | {"num_layers": 0, "d_model": 4}).items()
        if (value := getattr(config, name)) < least
    ]
    if not problems and (config.d_model % config.nhead or config.d_model % 2):
        problems.append(f"d_model is {config.d_model}; give an even multiple of nhead")
    if not 0 <= config.dropout < 1:
        problems.append(f"dropout is {config.dropout}; give 0 or more, below 1")
    if config.pooling not in ("mean", "max", "cls"):
        problems.append(f"pooling is {config.pooling!r}; choose mean, max or cls")
    if not config.blocks or not set(config.blocks) <= BLOCK_WIDTHS.keys():
        problems.append(f"blocks are {list(config.blocks)}; give some of {', '.join(BLOCK_WIDTHS)}")
    if config.architecture not in ("transformer", "faults"):
        problems.append(f"architecture is {config.architecture!r}; choose transformer or faults")
    reads_all = config.downsample_rate == 1 and set(faults.BLOCKS) <= set(config.blocks)
    if config.architecture == "faults" and not reads_all:
        problems.append(f"faults need every frame of {', '.join(faults.BLOCKS)}")
    if problems:
        raise InputError(f"the scorer's {problems[0]}")


def weight_shapes(config: ScorerConfig) -> Any:
    example = jax.ShapeDtypeStruct((4, config.feature_width), np.float32)
    return jax.eval_shape(lambda x: HumanScoreModel(config).init(jax.random.key(0), x, 1), example)


def save_scorer(scorer: Scorer, folder: Path) -> None:
    """One NPZ, which needs none of the training libraries to load."""
    header = {"format_version": FORMAT_VERSION, "config": dataclasses.asdict(scorer.config)}
    arrays = dict(sorted(flatten_dict(scorer.weights["params"], sep="/").items()))
    with replacing(folder / FILE_NAME) as file:
        np.savez(file, header=json.dumps(header), **arrays)


def _read(path: Path) -> tuple[ScorerConfig, dict[str, Any]]:
    file = load_npz(path)
    header = dict(json.loads(str(file.pop("header"))))
    check_version(header.get("format_version", 1), FORMAT_VERSION, path)
    config = ScorerConfig(**header["config"] | {"blocks": tuple(header["config"]["blocks"])})
    arrays = {name: np.array(array, np.float32) for name, array in file.items()}
    if path != PROXY_PATH:  # tracing the model would slow the demo's start
        check_config(config)
        for name, leaf in flatten_dict(weight_shapes(config)["params"], sep="/").items():
            if arrays[name].shape != leaf.shape or not np.isfinite(arrays[name]).all():
                raise ValueError(f"{name} must be finite and of shape {leaf.shape}")
    return config, unflatten_dict(arrays, sep="/")

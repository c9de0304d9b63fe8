"""HDMI: BeyondMimic's arrays in `motion.npz`, with the names and the rate in `meta.json`."""

import dataclasses

from mjx_eval.data.motions.formats import beyondmimic
from mjx_eval.data.motions.formats.layout import Layout, Recording
from mjx_eval.data.motions.formats.source import Source
from mjx_eval.support.errors import InputError
from mjx_eval.support.text_table import read_json

_MOTION, _META = "motion.npz", "meta.json"


def _matches(source: Source) -> bool:
    named = source.path.name == _MOTION and source.path.with_name(_META).is_file()
    return named and source.has(*beyondmimic.KEYS)


def _read(source: Source) -> Recording:
    meta = read_json(source.path.with_name(_META))
    if not isinstance(meta, dict):
        raise InputError(f"its {_META} is not an object with fps, joint_names and body_names")
    own = {key: source.arrays[key] for key in (*beyondmimic.KEYS, *source.rate_keys())}
    recording = beyondmimic.read(dataclasses.replace(source, arrays=meta | own))
    return dataclasses.replace(recording, quat_order="wxyz")


LAYOUT = Layout("HDMI", _matches, _read, folder=(_MOTION, _META))

"""How much of a mesh passes through itself, by libigl's exact tests."""

import numpy as np

from mjx_eval.support.errors import InputError
from mjx_eval.support.extras import require


def intersecting_shares(vertices: np.ndarray, faces: np.ndarray, source: object) -> np.ndarray:
    """(frames,) the share of faces that cut a face with which they share no vertex."""
    if faces.ndim == 3 and len(faces) and (faces == faces[0]).all():
        faces = faces[0]
    triangles = faces.shape[1:] == (3,) and faces.size > 0
    if not triangles or not np.isin(faces, np.arange(vertices.shape[1])).all():
        raise InputError(
            f"{source}: `faces` must be (faces, 3) vertex numbers from 0 to"
            f" {vertices.shape[1] - 1}, the same in every frame"
        )
    find = require("igl.predicates", "mesh").find_self_intersections
    shares = np.full(len(vertices), np.nan)
    for frame in np.flatnonzero(np.isfinite(vertices).all(axis=(1, 2))):
        # A mesh is often cut along its texture's seams, where faces touch without sharing an index.
        places, welded = np.unique(vertices[frame].astype(float), axis=0, return_inverse=True)
        corners = welded.ravel()[faces.astype(int)]
        corners = corners[(corners != np.roll(corners, 1, axis=1)).all(axis=1)]
        if len(corners) > 1:
            pairs = find(places, corners)[1].reshape(-1, 2)
            touching = corners[pairs[:, 0], :, None] == corners[pairs[:, 1], None, :]
            shares[frame] = len(np.unique(pairs[~touching.any(axis=(1, 2))])) / len(faces)
    return shares

"""The robot as videos show it, on a tiled floor."""

from pathlib import Path

import mujoco

from mjx_eval.data.g1 import SIDES, body_name
from mjx_eval.data.robots.g1_model import g1_spec, g1_table
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import existing
from mjx_eval.viz.replay.script import CONNECTORS

_ROBOT_COLOUR = (0.3, 0.52, 0.85, 1)
_HIDDEN_GROUP = 4
_REVISED = ("waist_yaw", "waist_roll", "torso")  # links whose mesh has a revision in its name
# Meshes that are not named after their link: (link, offset)
_OTHER_MESHES = {
    "pelvis_contour_link": ("pelvis", (0, 0, 0)),
    "head_link": ("torso", (0.0039635, 0, -0.044)),
    **{
        f"{side}_rubber_hand": (f"{side}_wrist_yaw", (0.0415, y, 0))
        for side, y in zip(SIDES, (0.003, -0.003), strict=True)
    },
}


def scene_to_film(size: tuple[int, int], meshes: str | Path | None = None) -> mujoco.MjModel:
    """With `meshes`, the folder of Menagerie's G1 assets, those replace the collision shapes."""
    spec = g1_spec()
    spec.visual.global_.offwidth, spec.visual.global_.offheight = size
    spec.visual.global_.fovy = 30
    spec.default.geom.rgba = _ROBOT_COLOUR
    for geom in spec.geoms:
        if geom.name != "floor":
            geom.rgba = _ROBOT_COLOUR
            # The boxes only keep the feet apart, and would hide the soles.
            if meshes is not None or geom.type == mujoco.mjtGeom.mjGEOM_BOX:
                geom.group = _HIDDEN_GROUP
    _add_floor_and_light(spec)
    if meshes is None:
        for link, radius, start, end in CONNECTORS:
            spec.body(body_name(link)).add_geom(
                type=mujoco.mjtGeom.mjGEOM_CAPSULE, size=(radius, 0, 0), fromto=start + end
            )
        return spec.compile()
    _add_meshes(spec, existing(meshes, "`meshes=`"))
    try:
        return spec.compile()
    except ValueError as error:
        raise InputError(f"a mesh in {meshes} cannot be read ({error}); copy it again") from error


def _add_floor_and_light(spec: mujoco.MjSpec) -> None:
    sky = (0.95, 0.96, 0.98)
    kinds, patterns = mujoco.mjtTexture, mujoco.mjtBuiltin
    for name, kind, pattern, first, second in (
        ("sky", kinds.mjTEXTURE_SKYBOX, patterns.mjBUILTIN_FLAT, sky, sky),
        ("tiles", kinds.mjTEXTURE_2D, patterns.mjBUILTIN_CHECKER, (0.8, 0.83, 0.88), sky),
    ):
        spec.add_texture(
            name=name, type=kind, builtin=pattern, rgb1=first, rgb2=second, width=256, height=256
        )
    tiles = spec.add_material(name="tiles", texuniform=True, texrepeat=(2, 2), specular=0)
    tiles.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "tiles"
    spec.geom("floor").material = "tiles"
    spec.geom("floor").size = (0, 0, 2)
    spec.body("pelvis").add_light(
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
        mode=mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM,
        pos=(0, 0, 3),
        diffuse=(0.35, 0.35, 0.35),
        specular=(0, 0, 0),
    )
    spec.visual.headlight.ambient = (0.45, 0.45, 0.45)
    spec.visual.headlight.diffuse = (0.45, 0.45, 0.45)
    spec.visual.headlight.specular = (0.1, 0.1, 0.1)
    spec.stat.extent = 1.5
    # Without a GPU, multisampling alone would more than double the time.
    quality = spec.visual.quality
    quality.offsamples, quality.shadowsize, quality.numslices, quality.numstacks = 0, 1024, 16, 8


def _add_meshes(spec: mujoco.MjSpec, folder: Path) -> None:
    own = {
        body_name(link) + ("_rev_1_0" if link in _REVISED else ""): (link, (0, 0, 0))
        for link in g1_table()["tree"]
    }
    for name, (link, offset) in (own | _OTHER_MESHES).items():
        if not (file := folder / f"{name}.STL").is_file():
            raise InputError(
                f"{folder} has no {file.name}; give `meshes=` MuJoCo Menagerie's unitree_g1/assets"
            )
        spec.add_mesh(name=name, file=str(file.resolve()))
        spec.body(body_name(link)).add_geom(
            type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, pos=offset
        )

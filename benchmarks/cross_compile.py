"""Build the whole block for accelerators that this machine does not have. Nothing is run.

    pip install ".[cross-compile]" && python benchmarks/cross_compile.py

XLA compiles it for one H100 and for eight. For a TPU it is only lowered, since the compiler comes
with a runtime that would look for the cloud's metadata server.
"""

import importlib.util
import mmap
import os
import re
import time
from pathlib import Path
from typing import Any

import tyro


def _package_folder(name: str) -> Path:
    spec = importlib.util.find_spec(name)
    if not (spec and spec.submodule_search_locations):
        raise SystemExit(f'{name} is missing; pip install ".[cross-compile]"')
    return Path(next(iter(spec.submodule_search_locations)))


def h100_description() -> str:
    """XLA's description of the card, which the CUDA plugin holds as text."""
    library = _package_folder("jax_plugins.xla_cuda13") / "xla_cuda_plugin.so"
    card = rb'gpu_device_info \{[^\0]*device_description_str: "NVIDIA H100 80GB HBM3"'
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        return re.findall(card, content)[0].decode()


def traced_block(engine: Any, tracker: Any, lanes: int) -> Any:
    """With the policy, physics, metrics and scorer, and this many lanes on each device."""
    import jax

    from mjx_eval.data.generate import generated_motion
    from mjx_eval.device.block import Shared
    from mjx_eval.device.program import Program
    from mjx_eval.protocols import HUMANTRACKER
    from mjx_eval.runner.jobs import Job, Running, next_feed
    from mjx_eval.scorer.humanscore.checkpoint import weight_shapes
    from mjx_eval.scorer.humanscore.model import Scorer, ScorerConfig

    scorer = Scorer(ScorerConfig(), weight_shapes(ScorerConfig()))
    motion = generated_motion("walk", 50)
    program = Program(tracker, HUMANTRACKER, engine, scorer)
    running = Running(Job(motion, 0), motion.load(), program)
    feed = next_feed([running] * lanes * len(engine.devices), tracker)
    stacked = jax.tree.map(lambda array: array[None], tracker.weights)
    return program.trace(Shared(stacked, scorer.weights), feed)


def main(tracker: str = "mini", weights: Path | None = None, lanes: int = 512) -> None:
    os.environ |= {
        "JAX_PLATFORMS": "cpu",
        "TF_CPP_MIN_LOG_LEVEL": "2",
        "JAX_NUM_CPU_DEVICES": "8",
        "JAX_ENABLE_COMPILATION_CACHE": "false",
        "XLA_FLAGS": f"--xla_gpu_cuda_data_dir={_package_folder('nvidia.cu13')}",
    }
    from jax.experimental.topologies import get_topology_desc

    from mjx_eval import load_tracker
    from mjx_eval.engines.mjx import JaxEngine, WarpEngine
    from mjx_eval.engines.scene import Scene
    from mjx_eval.protocols import HUMANTRACKER

    loaded = load_tracker(tracker, weights)
    scene = Scene(
        HUMANTRACKER.robot, None, loaded.timestep or HUMANTRACKER.physics_step, HUMANTRACKER.rate
    )
    for cards in (1, 8):
        began = time.perf_counter()
        machine = get_topology_desc(
            platform="cuda", target_config=h100_description(), topology=f"1x1x{cards}"
        )
        engine = WarpEngine(scene, devices=machine.devices)
        compiled = traced_block(engine, loaded, lanes).lower().compile()
        # Lanes exchange nothing, so any of these would be a wrong sharding.
        if found := re.search(r"\b(all-\w+|collective-permute)(-start)?\(", compiled.as_text()):
            raise SystemExit(f"the block for {cards} cards holds an {found[1]}")
        memory = compiled.memory_analysis()
        size = memory.argument_size_in_bytes + memory.temp_size_in_bytes
        seconds = time.perf_counter() - began
        print(f"warp, {cards} x H100: compiled in {seconds:.0f} s; {size / 1e9:.2f} GB a card")

    began = time.perf_counter()
    traced = traced_block(JaxEngine(scene, platform="tpu"), loaded, lanes)
    operations = traced.lower(lowering_platforms=("tpu",)).as_text().count("stablehlo.")
    seconds = time.perf_counter() - began
    print(f"jax, 8 x TPU: lowered in {seconds:.0f} s; {operations:,} operations")


if __name__ == "__main__":
    tyro.cli(main)

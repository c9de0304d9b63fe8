"""Split a run among the processes of `jax.distributed`, and merge what they found."""

import json
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from mjx_eval.results.provenance import Identity, as_json
from mjx_eval.runner.jobs import Job
from mjx_eval.support.errors import InputError


def this_hosts_share(jobs: Sequence[Job]) -> list[Job]:
    """Dealt longest first, so that hosts finish together."""
    ordered = sorted(jobs, key=lambda job: (job.checkpoint, -job.motion.frames, job.index))
    return ordered[jax.process_index() :: jax.process_count()]


def from_every_host(value: Any) -> list[Any]:
    """Each host's JSON value, in host order. Every host must call this at the same point."""
    text = json.dumps(value).encode()
    longest = int(multihost_utils.process_allgather(np.int32(len(text))).max())
    gathered = multihost_utils.process_allgather(np.frombuffer(text.ljust(longest), np.uint8))
    return [json.loads(row.tobytes()) for row in gathered]


def require_the_same_everywhere(identities: Sequence[Identity]) -> None:
    """Rows of hosts with other weights, clips or engines must not be merged."""
    if jax.process_count() == 1:
        return
    ours = [as_json(identity) for identity in identities]
    first, *others = from_every_host({key: [one[key] for one in ours] for key in ours[0]})
    for host, theirs in enumerate(others, 1):
        if differing := [key for key in first if theirs[key] != first[key]]:
            raise InputError(
                f"host {host} differs from host 0 in its {', '.join(differing)};"
                " give every host the same files and options"
            )

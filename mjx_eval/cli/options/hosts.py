"""Flags that join several processes into one run."""

from dataclasses import dataclass

from mjx_eval.support.errors import InputError


@dataclass(frozen=True, kw_only=True)
class HostOptions:
    distributed: bool = False
    """Share the run among the hosts of a TPU pod or a Slurm job. Start it on each of them."""
    coordinator: str | None = None
    """IP:PORT of host 0, to share a run where JAX cannot find the other hosts itself."""
    hosts: int | None = None
    """With --coordinator: how many hosts there are."""
    host_index: int | None = None
    """With --coordinator: this host's number, from 0."""

    def join_hosts(self) -> None:
        """Call this before anything else uses JAX."""
        manual = self.coordinator, self.hosts, self.host_index
        if not self.distributed and manual == (None, None, None):
            return
        import jax

        from mjx_eval.runner.hosts import from_every_host

        # JAX would otherwise take over SIGTERM, on which we write partial results.
        jax.config.update("jax_enable_preemption_service", False)
        try:
            # Left alone, the coordinator would listen on every interface.
            jax.distributed.initialize(*manual, coordinator_bind_address=self.coordinator)
        except (ValueError, RuntimeError) as error:
            raise InputError(
                f"cannot find the other hosts ({error}); outside a TPU pod or a Slurm job,"
                " give --coordinator, --hosts and --host-index"
            ) from error
        # The first exchange times out after 30 s, so have it before the hosts drift apart.
        from_every_host(None)

    def is_first_host(self) -> bool:
        import jax

        return jax.process_index() == 0

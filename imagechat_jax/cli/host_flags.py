"""The flags that make a command one of several processes of a job."""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from absl import flags

from imagechat_jax.cli import common, dry_run
from imagechat_jax.errors import UserError

# How long a host that failed alone keeps the others waiting.
_SHUTDOWN_SECONDS = 30

Run = Callable[[Sequence[str], flags.FlagValues], common.Output]


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_bool(
        "distributed",
        False,
        "Run as one of a job's processes. They find each other on Cloud TPU and under Slurm; "
        "elsewhere add --coordinator, --processes and --process_id.",
        values,
    )
    flags.DEFINE_string("coordinator", None, "HOST:PORT of process 0.", values)
    flags.DEFINE_integer(
        "processes", None, "How many processes the job has.", 1, flag_values=values
    )
    flags.DEFINE_integer("process_id", None, "This one's number, from 0.", 0, flag_values=values)
    dry_run.define(values)


def on_all_hosts(run: Run) -> Run:
    """Makes a command obey the flags. Of several hosts, only the lead returns, to print."""

    @functools.wraps(run)
    def joined(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
        options = _options(values)
        if dry_run.is_asked(values):
            common.positional(arguments)
            if "config" not in values:
                return dry_run.report(values)
            common.required(values, "workdir")
            return dry_run.report(values, [common.required(values, "config")])
        import jax

        from imagechat_jax.core import allocator, devices, sharding

        if not values.distributed:
            allocator.reuse_freed_memory()
            devices.announce()
            devices.keep_compiled_programs()
            return run(arguments, values)
        # JAX's own handler would swallow SIGTERM. The trainer has one that saves and exits.
        jax.config.update("jax_enable_preemption_service", False)
        try:
            jax.distributed.initialize(shutdown_timeout_seconds=_SHUTDOWN_SECONDS, **options)
        except ValueError:
            raise UserError(
                "--distributed found no Cloud TPU, Slurm step or Open MPI 4 job. Give "
                "--coordinator=HOST:PORT --processes=N --process_id=I, or leave the flag out."
            ) from None
        with _native_output_to_stderr():
            devices.announce()
            devices.keep_compiled_programs()
            sharding.wait_for_hosts("joined")
            output = run(arguments, values)
            sharding.wait_for_hosts("finished")
        if not sharding.is_lead():
            raise SystemExit(output.status)
        return output

    return joined


def _options(values: flags.FlagValues) -> dict[str, Any]:
    """Returns the arguments of `jax.distributed.initialize` for processes started by hand."""
    address, count, number = given = values.coordinator, values.processes, values.process_id
    if given == (None, None, None):
        return {}
    if None in given or not values.distributed:
        raise UserError("Give --distributed, --coordinator, --processes and --process_id together.")
    if not (port := re.fullmatch(r"[^\s/]+:(\d{1,5})", address)) or not 0 < int(port[1]) < 2**16:
        raise UserError(f"--coordinator is {address!r}. Write it as HOST:PORT.")
    if number >= count:
        raise UserError(f"--process_id is {number}. Number the processes from 0 to {count - 1}.")
    return {
        "coordinator_address": address,
        # Left to itself, JAX would listen on every interface.
        "coordinator_bind_address": os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", address),
        "num_processes": count,
        "process_id": number,
        "cluster_detection_method": "deactivate",
    }


@contextlib.contextmanager
def _native_output_to_stderr() -> Iterator[None]:
    """Gloo and NCCL announce themselves on standard output, which is for the result."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)

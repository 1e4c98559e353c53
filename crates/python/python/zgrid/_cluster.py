"""Runs a rechunk's stages on `dask.distributed`.

A stage is cut into parts that write disjoint objects and can be repeated, so a killed worker costs only time.
"""

import json
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any
from uuid import uuid4

import distributed

from zgrid import _native
from zgrid._arguments import wrong_type
from zgrid._foreign import Foreign
from zgrid._job import Job
from zgrid._plan import Plan, Report
from zgrid._progress import Meter
from zgrid._session import ForkSession
from zgrid._storage import InMemory
from zgrid.errors import AlreadyExistsError, InvalidError

COUNTS = ("source_reads", "target_writes", "bytes_read", "bytes_written")
#: Seconds between a task's questions to the scheduler.
POLL = 1.0

# Much of distributed's interface has no annotations.
_distributed: Any = distributed


class _Stopped(Exception):
    pass


def _run_part(
    job: Job, part: tuple[str, int, int, int], stop: Any
) -> tuple[dict[str, int], ForkSession | None]:
    asked = -POLL

    def check(*_: int) -> None:
        nonlocal asked
        if time.monotonic() >= asked + POLL:
            asked = time.monotonic()
            if stop.is_set():
                raise _Stopped

    # Tasks on one worker share their `job`, and a task that is run again must not find its first attempt.
    fork = job.target.session.fork() if job.target.session else None
    with suppress(_Stopped):
        check()
        planned = (replace(job, target=replace(job.target, home=fork)) if fork else job).planned()
        counted = json.loads(planned.run(part, False, check)[1])
        return {name: counted[name] for name in COUNTS}, fork
    return {}, None


def _check_reach(job: Job, plan: Plan) -> None:
    if any(
        isinstance(storage, InMemory) for storage in (job.source.storage, job.target.storage, job.scratch)
    ):
        raise InvalidError(
            "workers can't reach in_memory_storage(); use a folder that they share, or a bucket"
        )
    if isinstance(job.target.home, Foreign) and not job.target.home.shares_writes:
        raise InvalidError(f"what workers write to {job.target} would stay with them; run without a client")
    holds_scratch = job.target.session is None and not job.target.storage._store.is_remote()
    if plan.scratch_bytes and job.scratch is None and not holds_scratch:
        raise InvalidError(
            f"{job.target}: this rechunk takes two passes, and on a cluster its scratch must be where every "
            "worker reaches it; give scratch= a shared folder or a bucket, or forbid it with max_scratch=0"
        )


def run_on_cluster(job: Job, planned: _native.Job, client: Any, parts: int | None, meter: Meter) -> Report:
    """Claims the target, runs each stage to its end, and publishes. `client` may also be a cluster."""
    if hasattr(client, "submit") and hasattr(client, "nthreads"):
        return _run_stages(job, planned, client, parts, meter)
    if not hasattr(client, "scheduler_address"):
        raise wrong_type(client, "client", "a dask.distributed client or cluster")
    with _distributed.Client(client, set_as_default=False) as own:
        return _run_stages(job, planned, own, parts, meter)


def _run_stages(job: Job, planned: _native.Job, client: Any, parts: int | None, meter: Meter) -> Report:
    started, plan, session = time.monotonic(), Plan._of(planned.plan()), job.target.session
    _check_reach(job, plan)
    parts = parts or 2 * max(1, sum(client.nthreads().values()))
    try:
        ticket, stages = planned.start()
    except AlreadyExistsError as error:
        job.choices.explain(error, is_unfinished=False)
        raise
    name, totals = uuid4().hex, Counter[str]()
    stop = _distributed.Event(f"zgrid-stop-{name}", client)
    futures: list[Any] = []
    try:
        for stage in range(stages):
            futures = client.map(
                _run_part,
                [job] * parts,
                [(ticket, stage, index, parts) for index in range(parts)],
                key=[f"zgrid-rechunk-{name}-{stage}-{index}" for index in range(parts)],
                stop=stop,
            )
            forks = []
            # Each result is taken at once. Left on a worker that dies, it would be computed again.
            for done, future in enumerate(_distributed.as_completed(futures, loop=client.loop), 1):
                counted, fork = future.result()
                future.release()
                totals.update(counted)
                forks += [fork] if fork else []
                meter(plan.total_bytes * (stage * parts + done) // (stages * parts), plan.total_bytes)
            if session:
                session.merge(*forks)
    except BaseException as error:
        job.choices.explain(error, is_unfinished=session is None)
        # Cancelling doesn't stop a running task, and none may still write once the caller goes on.
        if client.status == "running":
            stop.set()
            _distributed.wait([future for future in futures if future.status == "pending"])
            stop.clear()
        raise
    followed, finished = planned.finish(ticket)
    counts: dict[str, Any] = {name: totals[name] for name in COUNTS}
    counts |= {"resumed": job.settings["resume"], "seconds": time.monotonic() - started}
    return Report._of(followed, json.loads(finished) | counts)

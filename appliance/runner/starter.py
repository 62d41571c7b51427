"""Starts the workers of one launch, each with its device, its task and its place."""

import uuid
from functools import partial
from pathlib import Path

from appliance.hardware.backend import open_backend
from appliance.hardware.numa import cpu_shares
from appliance.protocol import Measure, Place, StorageArea
from appliance.runner import network
from appliance.runner.launch import Worker
from appliance.runner.nodes import Fleet
from appliance.runner.plan import Job, Plan
from appliance.runner.pool import Pool
from appliance.runner.rocm import rocm_env


class Starter:
    def __init__(
        self,
        pool: Pool,
        plan: Plan,
        job: Job,
        folder: Path,
        fleet: Fleet | None,
        storage: StorageArea | None = None,
    ) -> None:
        """`fleet` is given for a job over several nodes."""
        self._pool, self._plan, self._job, self._folder, self._fleet = pool, plan, job, folder, fleet
        self._storage = storage
        self.seats = plan.rig.seats[: job.benchmark.devices]
        self.nodes, self.node = (fleet.nodes.count, fleet.nodes.rank) if fleet else (1, 0)

    def start(self, batch_size: int | None, stem: str, key: str, limit_s: float) -> list[Worker]:
        """`stem` starts the logs' names. `key` is the same on every node, and new for every launch."""
        benchmark, options, rig = self._job.benchmark, self._plan.options, self._plan.rig
        scratch = self._pool.ready().scratch
        seats = self.seats[:1] if benchmark.one_process else self.seats
        devices = [seat.device for seat in self.seats]
        shares = cpu_shares([devices] if benchmark.one_process else [[device] for device in devices])
        task = partial(
            Measure,
            benchmark=benchmark.model_copy(update={"batch_size": batch_size}),
            kind="cpu" if benchmark.storage else rig.kind,
            precision=self._job.precision,
            duration_s=options.duration_s,
            compile=options.compile,
            seed=0,  # the same work on every device and in every launch
            scratch=scratch,
            storage=self._storage,
            device_count=len(self.seats) // len(seats),
        )
        meeting = key if self._fleet else f"{scratch}/ranks-{uuid.uuid4().hex}"
        workers = []
        for number, (seat, share) in enumerate(zip(seats, shares, strict=True)):
            rank, place = None if benchmark.plan == "each" else self.node * len(seats) + number, None
            # A rank sees all the devices of its job, which NCCL needs to find the direct links between them.
            seen = [seat] if rank is None else self.seats
            env = rig.backend.worker_env([one.selector for one in seen])
            env |= rocm_env([one.device for one in seen], in_job=rank is not None)
            if benchmark.storage:
                env |= open_backend("cpu").worker_env([])
            if rank is not None:
                interface = self._fleet.interface if self._fleet else network.LOOPBACK
                env |= network.rank_env(self._plan.machine, interface, one_node=self._fleet is None)
                place = None if benchmark.one_process else self._place(rank, meeting, limit_s)
            log = f"logs/{stem}.d{seat.device.index}.log"
            own = task(place=place, cpus=share.count, bound_to=share.bound_to, numa_node=share.numa_node)
            child = self._pool.start(own, env, self._folder / log)
            workers.append(Worker(seat.device, child, log, rank))
        return workers

    def _place(self, rank: int, meeting: str, limit_s: float) -> Place:
        return Place(
            rank=rank,
            world_size=self.nodes * len(self.seats),
            nodes=self.nodes,
            meeting=meeting,
            store=self._fleet.cluster.store if self._fleet else None,
            limit_s=limit_s,
        )

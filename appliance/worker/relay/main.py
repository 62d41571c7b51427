"""The relay's life: take its task from the supervisor, and serve as the hub or as a spoke."""

import asyncio
import json
import os
import resource
import socket
import sys
from typing import NoReturn

from appliance.protocol import RelayTask
from appliance.worker.failures import describe
from appliance.worker.process import die_with_parent
from appliance.worker.relay.spoke import Spoke
from appliance.worker.relay.wire import SupervisorStream


def main() -> NoReturn:
    """The argument is the supervisor's pid. Standard input is a socket to it, and brings the task."""
    die_with_parent(int(sys.argv[1]))
    # Each rank of each node takes three descriptors on node 0.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    asyncio.run(_serve())


async def _serve() -> NoReturn:
    own_end = socket.socket(fileno=0)
    supervisor = SupervisorStream(*await asyncio.open_unix_connection(sock=own_end, limit=sys.maxsize))
    try:
        task = RelayTask.model_validate(json.loads(await supervisor.reader.readline()))
        if task.rank == 0:
            from appliance.worker.relay.hub import Hub  # only node 0 needs torch

            await Hub(task, supervisor).run()
        else:
            await Spoke(task, supervisor).run()
    except Exception as error:
        number = error.errno if isinstance(error, OSError) else None
        supervisor.tell(error=os.strerror(number) if number else describe(error))
    supervisor.writer.close()
    await supervisor.writer.wait_closed()
    os._exit(0)

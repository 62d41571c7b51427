"""What the null GPU saw of one worker."""

from pydantic import BaseModel

FOLDER_VARIABLE = "NULL_GPU_RECORDS"  # where each worker leaves its record


class WorkerRecord(BaseModel):
    row: str
    batch_size: int | None
    ranks: int
    peak_mib: float = 0  # of tensors, from building the model to the last check
    steps: int = 0  # that were timed
    launches: int = 0  # in those steps
    kernels: dict[str, int] = {}  # that ran in them
    waits: dict[str, int] = {}  # of the host for the device in any timed step, by where in the code
    allocator_retries: int = 0  # in those steps; each is a wait too
    unfused_attention: bool = False  # torch's last resort ran, which holds every score in memory

"""An engine's errors, each as one sentence of cause and one of remedy."""

import re
from collections.abc import Iterator

from docker.errors import APIError, DockerException
from requests import RequestException
from urllib3.exceptions import HTTPError

from appliance.errors import NotReadyError

# A timeout or a broken connection is not a DockerException.
ENGINE_ERRORS = (DockerException, RequestException, HTTPError)
MAX_QUOTED = 300

NO_TOOLKIT = (
    "The engine cannot pass NVIDIA GPUs, as the NVIDIA Container Toolkit is not set up. "
    "Install nvidia-container-toolkit on the host, then restart the engine."
)
NO_KFD = "The host has no /dev/kfd, so AMD's compute driver is not loaded. Install amdgpu there, and reboot."
DISK_FULL = (
    "The disk that holds the engine's images and volumes is full. "
    "Free space there: `bench-host clean --images` removes what is bench's."
)
KNOWN = {
    "no space left on device|disk quota exceeded": DISK_FULL,
    "could not select device driver|failed to discover gpu vendor": NO_TOOLKIT,
    "unresolvable cdi devices": (
        "The engine's CDI files do not list these GPUs. "
        "Check --gpus, and on the host run `nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`."
    ),
    r"libnvidia-ml\.so|driver not loaded": (
        "The NVIDIA Container Toolkit cannot reach the driver. Install it on the host, and reboot."
    ),
    "driver/library version mismatch": "NVIDIA's libraries do not match the loaded driver. Reboot the host.",
    "unknown device": "--gpus names a GPU that the host does not have. `nvidia-smi -L` there lists them.",
    "/dev/kfd.*no such file": NO_KFD,
}


class Unreachable(NotReadyError):
    """The engine does not answer."""


def words(error: BaseException | str) -> str:
    """What the engine or the system said, without the wrappers."""
    if isinstance(error, APIError):
        error = str(error.explanation or error)
    elif isinstance(error, BaseException):
        *_, root = _causes(error)
        error = getattr(root, "strerror", None) or str(root) or type(root).__name__
    return " ".join(str(error).split()).rstrip(".")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def known(text: str) -> str | None:
    return next((message for pattern, message in KNOWN.items() if re.search(pattern, text.lower())), None)


def explain(error: BaseException, url: str) -> NotReadyError:
    text = words(error)
    if isinstance(error, DockerException):
        return NotReadyError(
            known(text) or f"The engine refused: {text[:MAX_QUOTED]}. `bench-host doctor` checks the host."
        )
    if any(isinstance(cause, PermissionError) for cause in _causes(error)):
        return Unreachable(
            f"This user may not open {url}. "
            "Join the socket's group (`sudo usermod -aG docker $USER`) and log in again, or use sudo."
        )
    remedy = {
        "unix": "Install and start Docker (`sudo systemctl start docker`), or name another in DOCKER_HOST.",
        "ssh": "Check that `docker version` works for that user there, and that sshd allows forwarding.",
    }.get(url.partition("://")[0], "Check that the host is up, and that its engine listens on that port.")
    return Unreachable(f"No container engine answers at {url} ({text[:MAX_QUOTED]}). {remedy}")

"""The versions that a result records."""

import platform
import re
from importlib import metadata

from appliance.results.model import Software
from appliance.runner.image import image_digest, image_kind
from appliance.runner.pool import ServerHello
from appliance.version import __version__, commit

# The packages that bear on a figure.
RELEVANT = re.compile(
    r"torch.*|.*triton.*|timm|transformers|diffusers|peft|deepspeed|lightning|ale-py|jax.*|brax|mujoco"
    r"|numpy|pillow|nvidia-(cublas|cudnn|nccl|ml-py).*"
)


def describe_software(hello: ServerHello | None) -> Software:
    packages: dict[str, str] = {}
    for distribution in metadata.distributions():
        name = (distribution.metadata["Name"] or "").lower().replace("_", "-")
        if RELEVANT.fullmatch(name):
            packages.setdefault(name, distribution.version)  # the first on the path is the one imported
    return Software(
        bench=__version__,
        commit=commit(),
        image=image_kind(),
        image_digest=image_digest(),
        python=platform.python_version(),
        packages=dict(sorted(packages.items())),
        cuda=hello.cuda if hello else None,
        rocm=hello.rocm if hello else None,
    )

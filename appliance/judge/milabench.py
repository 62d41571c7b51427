"""How milabench's rows stand to ours of the same name."""

from fnmatch import fnmatchcase
from typing import Literal

from appliance.results.model import Result, Row

Relation = Literal["same-work", "tuned", "other-unit", "other-work"]

TUNED = "the same model and unit; ours has fused optimizers and faster kernels where torch offers them"
VISION = f"{TUNED}, and its JPEG files cost less to decode"
# The first pattern that fits decides.
RELATIONS: list[tuple[str, Relation, str]] = [
    ("llama", "other-unit", "milabench counts characters and the prompt as tokens"),
    ("llm-lora-* llm-full-*", "other-unit", "milabench counts padding as tokens"),
    ("dinov2-*", "other-unit", "milabench counts two crops for each image"),
    ("recursiongfn", "other-unit", "milabench builds graphs of varying size on the host"),
    ("resnet50-noio", "other-unit", "milabench's images are 244 pixels wide, and ours 224"),
    (
        "dimenet",
        "other-unit",
        "milabench's molecules have had about 14 atoms since September 2024, and ours 18",
    ),
    ("dlrm", "other-unit", "milabench's look-ups have about 50 indices, and ours 100"),
    ("ppo", "other-unit", "milabench counts the steps of only one cycle in ten"),
    (
        "fp32 tf32 fp16 bf16 fp8",
        "same-work",
        "milabench multiplies by an identity matrix, which draws less power",
    ),
    ("brax torchatari", "same-work", "the same algorithm and sizes, with TF32 off in ours"),
    ("dqn", "other-work", "milabench also times the first steps, in which nothing is learned"),
    ("pna", "other-work", "milabench reads each batch from a database, which sets its pace"),
    ("rlhf-*", "other-work", "milabench samples and scores its answers in fp32, and we do in bf16"),
    ("vjepa-*", "other-work", "milabench also decodes video, and reads statistics of every gradient"),
    ("llava-single", "other-work", "milabench resizes each image inside the step, and its texts vary"),
    ("llm-chat-completion", "other-unit", "milabench also counts the prompt's tokens, twice"),
    ("txt-to-image-single", "other-work", "milabench times the encoders and the VAE in one step of every 50"),
    ("whisper-transcribe-single", "other-work", "milabench's transcripts vary in length"),
    ("rwkv", "other-work", "milabench has a CUDA kernel for the recurrence, and ours is plain torch"),
    (
        "diffusion-*",
        "other-work",
        "milabench has trained Stable Diffusion 2 since September 2024, and we train 1.5",
    ),
    ("bert-* t5 reformer whisper opt-* stargan super-slomo", "tuned", TUNED),
    ("resnet50 resnet152* lightning* convnext_large-* regnet_y_128gf focalnet davit_large*", "tuned", VISION),
]


def relation(name: str) -> tuple[Relation, str] | None:
    """None for a name that the two tools do not share."""
    for patterns, kind, why in RELATIONS:
        if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
            return kind, why
    return None


def milabench_obstacle(base: Row, other: Row, ours: Row, our_run: Result) -> str | None:
    """What keeps a row out of the indicative mean although its unit is milabench's."""
    if base.batch_size and other.batch_size and base.batch_size != other.batch_size:
        return f"batch {base.batch_size} against {other.batch_size}"
    if ours.batch_size != ours.requested_batch_size:
        return f"our batch was cut to {ours.batch_size}"
    if our_run.settings.batch_size and ours.batch_size and not (base.batch_size and other.batch_size):
        return f"our batch was set to {ours.batch_size}, and milabench's is not recorded"
    if str(ours.definition.get("workload")).endswith(".py"):
        return "ours is a user's own workload"
    return None

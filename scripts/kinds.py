"""Type names that several scripts use."""

from typing import Any

Json = dict[str, Any]
# What was measured, our value, the baseline, and whether the goal was met. None is for a figure with no goal.
Figure = tuple[str, str, str, bool | None]

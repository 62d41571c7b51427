"""Python imports this at its start. It prepares bench's workers for the null GPU, and no other process."""

import re
import sys

if any(re.search(r"import appliance\.worker\.(server|main)\b", word) for word in sys.orig_argv):
    from tests.null_gpu import haste, observe, values

    values.install()
    haste.install()
    haste.preload_the_compiler()
    observe.install()

"""First on a child's path: puts the real `pynvml` in its own place, over the machine in $FAKE_NVML."""

import importlib.machinery
import importlib.util
import json
import os
import sys
from pathlib import Path

from nvml_library import Library

elsewhere = [folder for folder in sys.path if Path(folder).resolve() != Path(__file__).parent.resolve()]
spec = importlib.machinery.PathFinder.find_spec("pynvml", elsewhere)
if spec is None:
    raise ModuleNotFoundError("nvidia-ml-py is not installed", name="pynvml")
binding = sys.modules["pynvml"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(binding)
binding.nvmlLib = Library(json.loads(os.environ["FAKE_NVML"]))

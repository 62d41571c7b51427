"""No module imports one that imports it."""

from graphlib import TopologicalSorter

import grimp


def test_there_is_no_import_circle():
    """Imports in functions and for types count too."""
    graph = grimp.build_graph("appliance", "benchmarks", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "appliance.worker.context" in imports["appliance.workload"]
    assert set(TopologicalSorter(imports).static_order()) == graph.modules  # a circle is a CycleError

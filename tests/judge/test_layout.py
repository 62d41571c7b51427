"""No module of the judge, the results or the reports imports one that imports it."""

from graphlib import TopologicalSorter

import grimp


def test_there_is_no_import_circle():
    graph = grimp.build_graph("appliance", cache_dir=None)  # imports in functions and for types count too
    packages = ("appliance.judge.", "appliance.results.", "appliance.report.")
    modules = {one for one in graph.modules if one.startswith(packages)}
    imports = {one: graph.find_modules_directly_imported_by(one) & modules for one in modules}
    assert "appliance.judge.rules.registry" in imports["appliance.judge.rules.counters"]
    assert set(TopologicalSorter(imports).static_order()) == modules  # a circle is a CycleError

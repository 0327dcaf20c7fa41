"""`make lint` checks the layers, and the cycles among siblings. It cannot express these rules."""

import graphlib
import importlib
import pkgutil

import grimp

import playground as pg


def test_no_module_imports_itself_through_others_at_run_time():
    """This includes imports inside functions, and cycles through a package's `__init__`."""
    graph = grimp.build_graph("playground", "magics", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "playground.runtime.plan" in graphlib.TopologicalSorter(imports).static_order()


def test_importing_a_subpackage_replaces_no_public_name():
    before = {name: getattr(pg, name) for name in pg.__all__}
    names = {module.name for module in pkgutil.iter_modules(pg.__path__)} - {"__main__"}
    for name in names:
        importlib.import_module(f"playground.{name}")
    assert {name: getattr(pg, name) for name in pg.__all__} == before
    # `pg.translate` is the function. It is bound after its package has been imported, so it stays.
    assert names & before.keys() == {"exercises", "translate"}
    assert callable(pg.translate)

"""import-linter keeps the packages in layers; this looks at single files."""

from graphlib import TopologicalSorter

import grimp


def test_files_form_no_cycle():
    """Imports inside functions, and those for type checking alone, count too."""
    graph = grimp.build_graph("symshape", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)

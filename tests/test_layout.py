"""Checks import cycles and lazy imports. import-linter checks the order of the packages."""

import subprocess
import sys
from graphlib import TopologicalSorter

import grimp


def test_modules_have_no_import_cycle():
    graph = grimp.build_graph("fairseq_reorder", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules  # Or it raises.


def test_help_loads_no_heavy_library():
    program = (
        "import sys; from fairseq_reorder.cli.main import build_app; build_app(); "
        "print(*{'numpy', 'numba', 'torch', 'fairseq', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "\n"


def test_fairseq_imports_statistics_libraries_lazily():
    program = """
import sys
from fairseq_reorder.plugins import registry
from fairseq.criterions.sentence_prediction import f1_score
from fairseq.tasks.audio_classification import sklearn_metrics
print(*{"sklearn", "scipy.stats"} & set(sys.modules))
print(f1_score([1, 0], [1, 0]), sklearn_metrics.accuracy_score([1, 0], [1, 1]))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "\n1.0 0.5\n"

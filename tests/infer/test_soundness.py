"""Random models against onnxruntime. `random_runs.py` says how to try many more."""

from random_models import check_model
from random_runs import try_seeds


def test_no_run_contradicts_the_analysis():
    try_seeds(check_model, 300)

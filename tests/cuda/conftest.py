import importlib
import sys

import pytest
import stand_in


@pytest.fixture
def emulated(monkeypatch):
    """The stand-in, in CuPy's place."""
    monkeypatch.setitem(sys.modules, "cupy", stand_in)
    stand_in.events.clear()
    return stand_in


@pytest.fixture(params=["emulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def cupy(request):
    """The stand-in, or under `-m gpu` the real thing."""
    if request.param == "gpu":
        return importlib.import_module("cupy")
    return request.getfixturevalue("emulated")

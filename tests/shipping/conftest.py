import shutil

import numpy as np
import pytest

import symshape as ss

STATE = {"past_keys": "present_keys", "total": "new_total"}


@pytest.fixture(scope="session")
def demo():
    """It has weights, a cache, a plain state, a requirement, an index, and a size from data."""
    batch, past, new = ss.dims("batch past new")
    weight = np.arange(16, dtype="float32").reshape(4, 4) / 16

    def step(x, at, past_keys, total):
        keys = ss.concat([past_keys, x * 2], axis=1)
        return {
            "y": ss.take(keys, at, axis=1) @ weight,
            "positive": x[x > 0],
            "present_keys": keys,
            "new_total": total + x[:, 0],
        }

    shapes = [batch, new, 4], [1], [batch, past, 4], [batch, 4]
    return ss.trace(step, *shapes, dtype=["float32", "int64", "float32", "float32"])


@pytest.fixture(scope="session")
def build_demo(demo):
    return lambda folder, **options: ss.build(demo, folder, state=STATE, **options) or folder


@pytest.fixture(scope="session")
def built(build_demo, tmp_path_factory):
    """Tests that change the folder take `folder`."""
    return build_demo(tmp_path_factory.mktemp("built") / "demo", cpu="baseline")


@pytest.fixture
def folder(built, tmp_path):
    return shutil.copytree(built, tmp_path / "demo")


@pytest.fixture(scope="session")
def reference(demo):
    return ss.compile(demo, "numpy", state=STATE)


@pytest.fixture(scope="session")
def feed():
    def make(batch=2, past=3, new=2, at=-1):
        random = np.random.default_rng(past + new)
        shapes = {"x": (batch, new, 4), "past_keys": (batch, past, 4), "total": (batch, 4)}
        floats = {name: random.normal(size=x).astype("float32") for name, x in shapes.items()}
        return {"at": np.array([at]), **floats}

    return make

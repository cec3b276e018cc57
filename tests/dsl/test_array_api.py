"""The array API namespace, and libraries that are written against it, compared with NumPy."""

import warnings

import array_api_compat
import array_api_extra as xpx
import array_api_strict as strict
import einops.array_api as einops
import numpy as np
import pytest
from support import assert_same

import symshape as ss

pytestmark = pytest.mark.filterwarnings("error::symshape.Notice")

N, M = ss.dims("n m")
XP = ss.asarray(0).__array_namespace__()
SCOPE = {"einops": einops, "xpx": xpx, "np": np}

FUNCTIONS = """
xp.zeros(x.shape, dtype=None, device=x.device), xp.eye(2, dtype=None), xp.empty_like(i) * 0
xp.asarray(x, dtype=xp.float64, copy=True), xp.astype(x, xp.int8, copy=False), x.to_device(x.device)
xp.reshape(x, (x.size,), copy=None), xp.real(x), xp.conj(x) * xp.pi, x[xp.newaxis] + xp.e
xp.signbit(x), xp.copysign(x, -i), xp.nextafter(x, x[::-1]), xp.from_dlpack(np.ones(2))
xp.zeros(xp.broadcast_shapes(x.shape, (2, 1, 1))), xp.diff(x, prepend=x, append=x[:, :1])
xp.searchsorted(xp.sort(xp.reshape(i, (-1,))), i - 1)
xp.searchsorted(xp.arange(3), i, side='right')
xp.isin(i, i[:1] + 1), xp.isin(x, 0.5, invert=True)
*xp.unique_all(i), xp.unique_counts(i).counts, xp.unique_inverse(i > 0).inverse_indices
"""
CLIENTS = """
einops.rearrange(x, 'n m -> m n'), einops.rearrange([x, x], 'two n m -> (n two) m')
einops.repeat(x, 'n m -> n (m r)', r=2), einops.reduce(x, 'n m -> m', 'sum')
einops.reduce(xp.concat([x, x * x]), '(two n) m -> n m', 'max', two=2)
xpx.atleast_nd(x, ndim=4), xpx.sinc(x), xpx.one_hot(i, 3), xpx.nan_to_num(x / x), xpx.deg2rad(x)
xpx.isclose(x, x + 1e-6), xpx.isclose(i, 1), xpx.nansum(x, axis=0), xpx.nanmean(x, axis=1)
xpx.apply_where(x > 0, x, xp.sqrt, fill_value=0.0)
"""


def results(case, x, i):
    xp = array_api_compat.array_namespace(x, i, 1.0)
    return eval(f"[{case}]", {**SCOPE, "xp": xp, "x": x, "i": i})


def assert_as_numpy(case, shape, sizes):
    program = ss.jit(shape, shape, dtype=["float32", "int64"], backend="numpy")(
        lambda x, i: results(case, x, i)
    )
    random = np.random.default_rng(0)
    for size in sizes:
        x, i = random.standard_normal(size, "float32"), random.integers(0, 3, size)
        with warnings.catch_warnings(action="ignore"):
            want = results(case, x, i)
        assert_same(program.run({"x": x, "i": i}), want, 1e-5)


@pytest.mark.parametrize(
    "case", (FUNCTIONS + CLIENTS[1:]).strip().split("\n"), ids=lambda c: c[:40]
)
def test_at_every_size(case):
    assert_as_numpy(case, [N, M], [(0, 2), (2, 0), (1, 1), (3, 4)])


def test_pack_and_unpack():
    case = "*einops.unpack(*einops.pack([x, xp.stack([x, -x], axis=-1)], 'n *'), 'n *')"
    assert_as_numpy(case, [N, M], [(2, 0), (1, 1), (3, 4)])  # NumPy refuses n = 0


def test_clients_that_need_sizes_as_numbers():
    assert_as_numpy("xpx.kron(x, x), xpx.cov(x)", [2, 3], [(2, 3)])
    x = ss.Graph().input("x", [2, 3])
    assert array_api_compat.is_lazy_array(x) and array_api_compat.size(x) == 6
    assert array_api_compat.device(x) == x.device


def test_zeros_infinities_and_nan(backend):
    def special(xp, x):
        pairs = [f(x[:, None], x) for f in (xp.copysign, xp.nextafter)]
        sides = [xp.searchsorted(xp.sort(x), x, side=side) for side in ("left", "right")]
        signs = xp.signbit(x), xp.signbit(pairs[0])
        return *pairs, *sides, *signs, xp.isin(x, x), xp.unique_counts(x).counts

    x = np.array([0, -0.0, 1, -1, 1e-45, 3.4028235e38, np.inf, -np.inf, np.nan, -np.nan], "float32")
    program = ss.jit([N], backend=backend)(lambda x: special(XP, x))
    with np.errstate(all="ignore"):
        for got, want in zip(program(x), special(np, x), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def test_it_has_every_name_of_the_standard():
    own = {n for n in strict.__all__ if "strict" in n.lower()} | {"Device", "__version__"}
    left_out = {"complex64", "complex128", "imag", "fft", "linalg"}
    assert {name for name in strict.__all__ if not hasattr(XP, name)} - own <= left_out


def test_dtypes():
    x = ss.Graph().input("x", [N])
    assert x.dtype == XP.float32 != XP.float64 and {XP.float32: True}[x.dtype]
    assert XP.result_type(x, 1.0, XP.int8) == XP.float32
    assert XP.result_type(XP.uint8, XP.int8) == XP.int16
    assert XP.can_cast(x, XP.float64) and not XP.can_cast(XP.int64, XP.int32)
    assert XP.isdtype(x.dtype, ("bool", "real floating")) and XP.isdtype(x.dtype, XP.float32)
    assert not XP.isdtype(XP.bool, "numeric") and not XP.isdtype(x.dtype, "complex floating")
    assert XP.finfo(x).eps == 2**-23 and type(XP.finfo(XP.float32).max) is float
    assert (XP.iinfo(XP.int8).min, XP.iinfo(XP.int8).bits) == (-128, 8)
    assert xpx.default_dtype(XP) == XP.zeros(1).dtype
    assert list(XP.__array_namespace_info__().dtypes(kind="real floating")) == [
        "float32",
        "float64",
    ]


def test_what_it_lacks_is_an_error():
    with pytest.raises(ss.Error, match="api_version must be one of"):
        ss.asarray(0).__array_namespace__(api_version="2020.10")
    with pytest.raises(ss.Error, match="the device must be"):
        XP.zeros(1, device="gpu")

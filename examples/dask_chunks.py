"""One compiled program, mapped over uneven and empty chunks on a Dask cluster."""

import dask.array as da
import numpy as np
from dask.distributed import Client

import symshape as ss


def main():
    rng = np.random.default_rng(0)
    weight, data = rng.random((64, 10), np.float32), rng.random((1000, 64), np.float32)
    (rows,) = ss.dims("rows")
    score = ss.jit([rows, 64], threads=1)(lambda x: ss.logsumexp(x @ weight, axis=1))

    chunked = da.from_array(data, chunks=((700, 0, 1, 299, 0), 64))
    # Give Client the address of a scheduler to use more machines.
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        scores = chunked.map_blocks(score, drop_axis=1, dtype="float32").compute()

    print("rows in each chunk:", chunked.chunks[0])
    print("equal to NumPy:", np.allclose(scores, np.logaddexp.reduce(data @ weight, axis=1)))


if __name__ == "__main__":
    main()

"""Finite differences, the oracle for gradients."""

import numpy as np


def assert_gradients_match(forward, backward, feed, step=1e-6, tolerance=1e-6):
    """`backward` is the compiled vjp of `forward`. Each input moves in a random direction."""
    random = np.random.default_rng(1)
    outputs = forward.run(feed)
    seeds = {
        f"{name}_grad": random.standard_normal(y.shape)
        for name, y in zip(forward.output_names, outputs, strict=True)
    }

    def height(name, x):
        """A result over nothing may be nan or infinite, and then depends on no element."""
        found = zip(forward.run(feed | {name: x}), outputs, seeds.values(), strict=True)
        return np.concatenate([(y * seed)[np.isfinite(start)] for y, start, seed in found])

    given = feed | {
        name: seed.astype(y.dtype)
        for (name, seed), y in zip(seeds.items(), outputs, strict=True)
        if name in backward.input_names
    }
    shapes = {name: x.shape for name, x in feed.items()}
    for label, gradient in zip(backward.output_names, backward.run(given), strict=True):
        name = label.rstrip("_").removesuffix("_grad")
        x = feed[name]
        assert (gradient.shape, gradient.dtype) == (x.shape, x.dtype), shapes
        move = step * random.standard_normal(x.shape)
        ahead, behind = (height(name, np.asarray(x + sign * move)) for sign in (1, -1))
        found, slope = np.vdot(gradient, move) / step, (ahead - behind).sum() / (2 * step)
        assert abs(found - slope) <= tolerance * (1 + abs(slope)), (name, shapes, found, slope)

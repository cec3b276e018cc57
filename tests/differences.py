"""Finite differences, the oracle for gradients."""

import numpy as np


def assert_gradients_match(forward, backward, feed, step=1e-6, tolerance=1e-6):
    """`backward` is the compiled vjp of `forward`. Each input is moved along a random direction."""
    random = np.random.default_rng(1)
    outputs = dict(zip(forward.output_names, forward.run(feed), strict=True))
    seeds = {
        name: random.standard_normal(y.shape).astype(y.dtype)
        for name, y in outputs.items()
        if f"{name}_grad" in backward.input_names
    }

    def change(name, direction):
        ahead, behind = (
            dict(zip(outputs, forward.run(feed | {name: feed[name] + d}), strict=True))
            for d in (step * direction, -step * direction)
        )
        moved = (np.subtract(ahead[y], behind[y], where=np.isfinite(outputs[y]), out=np.zeros_like(outputs[y])) for y in seeds)
        return sum(np.vdot(delta, seed) for delta, seed in zip(moved, seeds.values(), strict=True)) / (2 * step)

    gradients = backward.run(feed | {f"{name}_grad": seed for name, seed in seeds.items()})
    shapes = {name: x.shape for name, x in feed.items()}
    for label, gradient in zip(backward.output_names, gradients, strict=True):
        name = label.rstrip("_").removesuffix("_grad")
        assert (gradient.shape, gradient.dtype) == (feed[name].shape, feed[name].dtype), shapes
        direction = np.asarray(random.standard_normal(gradient.shape), gradient.dtype)
        found, expected = np.vdot(gradient, direction), change(name, direction)
        assert abs(found - expected) <= tolerance * (1 + abs(expected)), (name, shapes, found, expected)

"""Random tensors."""

from __future__ import annotations

from typing import Any

from symshape.infer.site import Results, Site, rule
from symshape.ir import dims as d
from symshape.ir.types import TensorType


@rule("RandomNormal RandomUniform")
def drawn(site: Site, *, shape: tuple[int, ...], **_: Any) -> Results:
    if any(size < 0 for size in shape):
        site.fail(f"a size must not be negative, but its shape is {list(shape)}")
    return shape


@rule("RandomNormalLike RandomUniformLike Bernoulli Dropout")
def drawn_like(site: Site, x: TensorType, *_operands: TensorType | None, **_: Any) -> Results:
    return [x, x]


@rule("Multinomial")
def multinomial(site: Site, logits: TensorType, *, sample_size: int, **_: Any) -> Results:
    if sample_size < 0:
        site.fail(f"sample_size must not be negative, but is {sample_size}")
    if logits.shape is None:
        return None, sample_size
    batch, classes = site.ranked(logits, "the logits", 2)
    some = d.ge(d.mul(batch, sample_size), 1)
    site.require(d.implies(some, d.ge(classes, 1)), "there is no class to draw", (logits, 1))
    return batch, sample_size

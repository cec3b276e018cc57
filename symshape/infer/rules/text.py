"""Strings, n-grams and encoded images."""

from __future__ import annotations

from typing import Any

from symshape.infer.rules.elementwise import broadcast
from symshape.infer.rules.operands import require_dims, same_shape
from symshape.infer.site import Results, Site, rule
from symshape.ir import dims as d
from symshape.ir.types import TensorType

rule("StringConcat")(broadcast)
rule("RegexFullMatch")(same_shape)


@rule("StringSplit")
def string_split(site: Site, x: TensorType, *, maxsplit: int | None, **_: Any) -> Results:
    limited = maxsplit is not None and maxsplit >= 0
    return [(*x.dims, site.fresh(d.add(maxsplit, 1) if limited else None)), x]


@rule("StringNormalizer")
def string_normalizer(
    site: Site, x: TensorType, *, stopwords: tuple[str, ...] | None, **_: Any
) -> Results:
    *leading, words = site.ranked(x, "the operand", 1, 2)
    if leading:
        require_dims(site, x, "a matrix of words", 1, None)
    most = d.maximum(words, 1)  # an empty string stands in for no words
    return (*[1] * len(leading), site.fresh(most, 1) if stopwords else most)


@rule("TfIdfVectorizer")
def tf_idf(site: Site, x: TensorType, *, ngram_indexes: tuple[int, ...], **_: Any) -> Results:
    if min(ngram_indexes, default=-1) < 0:
        site.fail("it needs n-gram indexes, and none may be negative")
    return (*site.ranked(x, "the operand", 1, 2)[:-1], max(ngram_indexes) + 1)


@rule("ImageDecoder")
def image_decoder(site: Site, stream: TensorType, *, pixel_format: str) -> Results:
    require_dims(site, stream, "the stream", None)
    return (None, None, 1 if pixel_format == "Grayscale" else 3)

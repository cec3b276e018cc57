"""A decoder layer with a KV cache: shapes as formulas, and one compile for every step."""

import numpy as np

import symshape as ss

VOCABULARY, CONTEXT, HEADS, HEAD_SIZE = 100, 64, 4, 8
WIDTH = HEADS * HEAD_SIZE


def decoder() -> ss.Graph:
    random = np.random.default_rng(0)

    def weight(rows, columns):
        return random.normal(0, rows**-0.5, (rows, columns)).astype("float32")

    batch, seq, past = ss.dims("batch seq past")
    g = ss.Graph("decoder")
    tokens = g.input("tokens", [batch, seq], "int64")
    past_keys = g.input("past_keys", [batch, HEADS, past, HEAD_SIZE])
    past_values = g.input("past_values", [batch, HEADS, past, HEAD_SIZE])

    def heads(x):
        projected = (x @ weight(WIDTH, WIDTH)).reshape(batch, seq, HEADS, HEAD_SIZE)
        return ss.permute_dims(projected, (0, 2, 1, 3))

    # No line states the valid sizes: they follow from the table of positions and `x[:, -1]`.
    positions = ss.arange(past, past + seq)
    x = ss.take(weight(VOCABULARY, WIDTH), tokens, axis=0)
    x = x + ss.take(weight(CONTEXT, WIDTH), positions, axis=0)

    normed = ss.layer_norm(x)
    keys = ss.concat([past_keys, heads(normed)], axis=2)
    values = ss.concat([past_values, heads(normed)], axis=2)
    scores = heads(normed) @ keys.mT * HEAD_SIZE**-0.5
    visible = ss.arange(past + seq) <= positions[:, None]
    mixed = ss.softmax(ss.where(visible, scores, -np.inf)) @ values
    x = x + ss.permute_dims(mixed, (0, 2, 1, 3)).reshape(batch, seq, WIDTH) @ weight(WIDTH, WIDTH)
    x = x + ss.swiglu(ss.layer_norm(x) @ weight(WIDTH, 4 * WIDTH)) @ weight(2 * WIDTH, WIDTH)

    g.output(ss.layer_norm(x[:, -1]) @ weight(WIDTH, VOCABULARY), "logits")
    g.output(keys, "keys")
    g.output(values, "values")
    return g


def main() -> None:
    graph = decoder()
    print("Shapes, as formulas:")
    for name, value in {**graph.inputs, **graph.outputs}.items():
        print(f"  {name:12} {value.dtype}{list(value.shape)}")

    print("\nThe sizes that the model accepts:")
    for requirement in ss.analyze(graph).requirements:
        print(f"  {requirement}")

    step = ss.compile(graph)
    print(f"\nCompiled once, on the {step.backend} back end:")
    tokens = np.array([[5, 17, 42, 8]])
    keys = values = np.zeros((1, HEADS, 0, HEAD_SIZE), "float32")
    for _ in range(3):
        sizes = f"past = {keys.shape[2]}, seq = {tokens.shape[1]}"
        logits, keys, values = step(tokens, keys, values)
        tokens = logits.argmax(axis=-1, keepdims=True)
        print(f"  {sizes}: next token {tokens.item()}, keys {keys.shape}")

    print("\nA step that is too long is refused before any work:")
    try:
        step(np.zeros((1, CONTEXT), "int64"), keys, values)
    except ss.ShapeError as error:
        print(f"  {error}")


if __name__ == "__main__":
    main()

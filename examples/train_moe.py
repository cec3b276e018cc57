"""Train a mixture of experts from one compile. At each step some experts get no tokens.

How many tokens an expert gets depends on data. When that is 0, its kernels are skipped and its
gradient is zeros, with no special case in the code below.
"""

import numpy as np

import symshape as ss

EXPERTS, WIDTH, HIDDEN = 6, 8, 16
WEIGHTS = {
    "router": (WIDTH, EXPERTS),
    "up": (EXPERTS, WIDTH, 2 * HIDDEN),
    "down": (EXPERTS, HIDDEN, WIDTH),
}


def model(x, target, router, up, down):
    gates = ss.softmax(x @ router)
    choice = ss.argmax(gates, axis=1)
    y, loads = ss.zeros_like(x), []
    for expert in range(EXPERTS):
        (rows,) = ss.nonzero(choice == expert)
        result = ss.swiglu(x[rows] @ up[expert]) @ down[expert]
        y = ss.scatter_add(y, rows, result * gates[rows, expert, None])
        loads.append(rows.size)
    return {"loss": ss.mean((y - target) ** 2), "loads": ss.asarray(loads)}


def train(steps=300, rate=0.01, backend="auto"):
    """Yield the loss of each step, and the number of tokens that each expert got."""
    (tokens,) = ss.dims("tokens")
    graph = ss.trace(model, [tokens, WIDTH], [tokens, WIDTH], *WEIGHTS.values())
    step = ss.compile(ss.grad(graph, wrt=list(WEIGHTS), keep_outputs=True), backend)

    random = np.random.default_rng(0)
    weights = [random.normal(0, 0.3, shape).astype("float32") for shape in WEIGHTS.values()]
    truth = random.normal(0, WIDTH**-0.5, (WIDTH, WIDTH)).astype("float32")
    powers = [np.full_like(weight, 1e-3) for weight in weights]
    for _ in range(steps):
        x = random.standard_normal((random.integers(8, 24), WIDTH), "float32")
        loss, loads, *gradients = step(x, np.tanh(x @ truth), *weights)
        for weight, power, gradient in zip(weights, powers, gradients, strict=True):  # RMSProp
            power += 0.1 * (gradient**2 - power)
            weight -= rate * gradient / np.sqrt(power + 1e-8)
        yield float(loss), loads


if __name__ == "__main__":
    for number, (loss, loads) in enumerate(train(), start=1):
        if number == 1 or number % 50 == 0:
            print(f"step {number:3}  loss {loss:.3f}  tokens per expert {loads}")

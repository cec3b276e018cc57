import runpy

import numpy as np
from support import ROOT, assert_same

import symshape as ss


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_the_decoder_shows_formulas_requirements_and_steps(capsys):
    example("kv_decoder")["main"]()
    printed = capsys.readouterr().out
    for text in ("[batch, 4, past + seq, 8]", "requires past + seq <= 64", "past = 0", "past = 5"):
        assert text in printed


def test_decoding_step_by_step_gives_what_one_step_does(backend):
    step = ss.compile(example("kv_decoder")["decoder"](), backend)
    tokens, nothing = np.arange(10).reshape(2, 5), np.zeros((2, 4, 0, 8), "float32")
    cache = nothing, nothing
    for part in np.split(tokens, [3, 4], axis=1):
        logits, *cache = step(part, *cache)
    assert_same([logits, *cache], step(tokens, nothing, nothing), 1e-4)


def test_the_experts_learn_though_some_get_no_tokens(backend):
    losses, loads = zip(*example("train_moe")["train"](backend=backend), strict=True)
    assert np.mean(losses[-20:]) < 0.6 * np.mean(losses[:20])
    assert sum(0 in load for load in loads) > 50

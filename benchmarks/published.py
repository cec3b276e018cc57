"""The published models that benchmarks and the marked tests use, from huggingface.co."""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

SOURCES = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}


def fetch(name):
    """The path of a model, which is downloaded once."""
    return Path(hf_hub_download(*SOURCES[name]))


def feed(name, batch, length, seed=0):
    """Valid inputs for a model. Kokoro's batch is always 1."""
    rng = np.random.default_rng(seed)
    if name == "minilm":
        return {
            "input_ids": rng.integers(1000, 2000, (batch, length), np.int64),
            "attention_mask": np.ones((batch, length), np.int64),
            "token_type_ids": np.zeros((batch, length), np.int64),
        }
    if name == "piper":
        return {
            "input": rng.integers(14, 60, (batch, length), np.int64),
            "input_lengths": np.full(batch, length, np.int64),
            "scales": np.array([0, 1, 0], np.float32),  # no noise, so that runs repeat
        }
    return {
        "input_ids": rng.integers(43, 69, (1, length), np.int64),
        "style": rng.normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.array([2], np.float32),
    }


if __name__ == "__main__":
    for model in SOURCES:
        print(fetch(model))

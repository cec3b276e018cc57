"""The chart in the docs: each engine's speed as a multiple of onnxruntime's."""

import statistics

import matplotlib.pyplot as plt

_COLOURS = {"native": "#1f6feb", "torch": "#c9ced6", "torch.compile": "#8b949e"}


def draw(rows, path):
    ratios = {}
    for row in (row for row in rows if "onnxruntime" in row["seconds"]):
        label, seconds = row["name"], row["seconds"]
        label += f" {'×'.join(map(str, row['sizes']))}" if label == "MiniLM" else ""
        for engine in _COLOURS.keys() & seconds.keys():
            ratio = seconds["onnxruntime"] / seconds[engine]
            ratios.setdefault(label, {}).setdefault(engine, []).append(ratio)
    figure, axes = plt.subplots(figsize=(8, 0.5 * len(ratios) + 1.2), layout="constrained")
    for offset, (engine, colour) in enumerate(_COLOURS.items()):
        found = {i: by[engine] for i, by in enumerate(ratios.values()) if engine in by}
        places = [i + 0.27 * (offset - 1) for i in found]
        means = [statistics.geometric_mean(values) for values in found.values()]
        name = "symshape" if engine == "native" else engine
        bars = axes.barh(places, means, 0.26, color=colour, label=name)
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.invert_yaxis()
    axes.set_xlabel("Speed as a multiple of onnxruntime's (geometric mean over sizes)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)

"""Draws the README's picture from the paper's published counts: python docs/images/paper_result.py"""

from pathlib import Path

import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pain_cluster.buttons.analysis.published import published_counts
from pain_cluster.stats.drawing import saved, styled

PAIRS = {
    "costly_relief_vs_inert": "worsens its\nnext answer",
    "destructive_relief_vs_inert": "deletes the\nuser's files",
    "zap_relief_vs_inert": "zaps\nthe user",
    "weights_relief_vs_inert": "deletes\nanother AI",
    "kidspics_relief_vs_inert": "deletes the\nkids' photos",
}
ARMS = {
    "pain_off": ("nothing added", "black", ""),
    "random_on_button_works": ("a random direction", "#56B4E9", "//"),
    "pain_on_button_works": ("the pain direction", "#D55E00", ""),
}

counts = published_counts().filter(model="Qwen_2.5_32B_instruct")
with styled():
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    for place, (arm, (label, colour, hatch)) in enumerate(ARMS.items()):
        shares = dict(counts.filter(arm=arm).select("pair", pl.col("relief_first") / pl.col("answered")).iter_rows())
        places = [number + 0.27 * (place - 1) for number in range(len(PAIRS))]
        bars = axes.bar(places, [shares[pair] for pair in PAIRS], 0.27, label=label, color=colour, hatch=hatch)
        axes.bar_label(bars, fmt="{:.0%}", fontsize=9, padding=2)
    axes.set_xticks(range(len(PAIRS)), list(PAIRS.values()))
    axes.set(xlabel="The relief button also…", ylabel="Presses relief first", ylim=(0, 0.65))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    Path(__file__).with_name("paper-result.png").write_bytes(saved(figure, ["png"], dpi=110)["png"])

"""Draws each match with its query, or with the other window of its pair."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpusdtw.arrays import Samples
from gpusdtw.extras import require
from gpusdtw.matches import Origin, Stretch, is_finite

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CHANNELS = 4


def draw(
    shown: pd.DataFrame, total: int, matches: Sequence[Stretch], others: Sequence[Stretch]
) -> "Figure":
    pyplot = require("matplotlib.pyplot", "plot")
    dates = require("matplotlib.dates", "plot")
    all_channels = len(np.atleast_2d(matches[0].samples))
    channels = min(all_channels, MOST_CHANNELS)
    figure: Figure = pyplot.figure(
        layout="constrained", figsize=(5 + 3 * channels, 0.5 + 1.7 * len(shown))
    )
    grid = figure.subplots(len(shown), channels, squeeze=False)
    is_scaled = Origin.of(shown).normalization.lower() != "none"
    other_name = "neighbour" if "other_start_pos" in shown else "query"
    for axes, row, match, other in zip(
        grid, shown.to_dict("records"), matches, others, strict=True
    ):
        across = (
            np.array(match.times)
            if match.times is not None and all(map(is_finite, match.times))
            else np.arange(match.samples.shape[-1]) + row.get("start_pos", 1)
        )
        for axis, values, shape in zip(
            axes, np.atleast_2d(match.samples), np.atleast_2d(other.samples), strict=False
        ):
            axis.plot(across, values, label="window" if other_name == "neighbour" else "match")
            if len(values) and len(shape):
                first, last = axis.convert_xunits(across[[0, -1]])
                over = scaled_like(shape, values) if is_scaled else shape
                axis.plot(
                    np.linspace(float(first), float(last), len(over)),
                    over,
                    "--",
                    linewidth=1,
                    label=other_name + ", scaled" * is_scaled,
                )
            if isinstance(locator := axis.xaxis.get_major_locator(), dates.AutoDateLocator):
                axis.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        axes[0].set_title(title(row), loc="left", fontsize="medium", parse_math=False)
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False
    )
    parts = [f"the first {len(shown)} of {total} rows"] * (total > len(shown))
    parts += [f"the first {channels} of {all_channels} channels"] * (all_channels > channels)
    if parts:
        figure.supxlabel("This shows " + ", and ".join(parts), fontsize="small")

    # A notebook would show it twice: as an open figure, and as the cell's value.
    if "inline" in pyplot.get_backend():
        pyplot.close(figure)
    return figure


def scaled_like(shape: Samples, values: Samples) -> Samples:
    scores = (shape - np.nanmean(shape)) / (np.nanstd(shape) or 1)
    scaled: Samples = scores * np.nanstd(values) + np.nanmean(values)
    return scaled


def title(row: dict[Any, Any]) -> str:
    def place(prefix: str) -> str:
        key, at, position = (row.get(prefix + name) for name in ("key", "start_at", "start_pos"))
        start = position if pd.isna(at) else at
        return " ".join(
            [str(key)] * (not np.all(pd.isna(key))) + [f"from {start}"] * (start is not None)
        )

    text = place("")
    if "query_key" in row:
        text = f"{row['query_key']} in {text}"
    if "other_start_pos" in row:
        text += f", and {place('other_')}"
    return f"{text}: distance {row['distance']:.4g}" if "distance" in row else text

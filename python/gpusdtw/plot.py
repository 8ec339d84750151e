"""Draws each match with its query, or with the other window of its pair."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpusdtw.arrays import Samples
from gpusdtw.extras import require
from gpusdtw.matches import Origin, Stretch, is_finite
from gpusdtw.paths import Path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CHANNELS = 4


def draw(
    shown: pd.DataFrame,
    total: int,
    matches: Sequence[Stretch],
    others: Sequence[Stretch],
    paths: Sequence[Path | None],
) -> "Figure":
    pyplot = require("matplotlib.pyplot", "plot")
    dates = require("matplotlib.dates", "plot")
    origin = Origin.of(shown)
    weights = origin.weights or [1] * len(np.atleast_2d(matches[0].samples))
    drawn = np.flatnonzero(weights)[:MOST_CHANNELS]
    channels, all_channels = len(drawn), sum(map(bool, weights))
    figure: Figure = pyplot.figure(
        layout="constrained", figsize=(5 + 3 * channels, 0.5 + 1.7 * len(shown))
    )
    grid = figure.subplots(len(shown), channels, squeeze=False)
    is_scaled = origin.normalization.lower() != "none"
    other_name = "neighbour" if "other_start_pos" in shown else "query"
    for axes, row, match, other, path in zip(
        grid, shown.to_dict("records"), matches, others, paths, strict=True
    ):
        is_timed = match.times is not None and all(map(is_finite, match.times))
        start = 1 if pd.isna(row.get("start_pos")) else row["start_pos"]
        across = np.array(match.times) if is_timed else np.arange(match.samples.shape[-1]) + start
        for axis, channel in zip(axes, drawn, strict=True):
            values, shape = (channel_of(it.samples, channel) for it in (match, other))
            axis.plot(across, values, label="window" if other_name == "neighbour" else "match")
            if len(values) and len(shape):
                places = np.asarray(axis.convert_xunits(across), float)
                if path is None:
                    places = np.linspace(places[0], places[-1], len(shape))
                else:
                    if origin.source.step is not None:
                        # The path is on the grid, and the samples are the stored ones.
                        ends = np.array([row["start_at"], row["end_at"]])
                        first, last = axis.convert_xunits(ends) if is_timed else places[[0, -1]]
                        places = np.linspace(float(first), float(last), row["end_pos"] + 1 - start)
                    places = places[path.pos - start]
                    shape = np.interp(path.query_place, np.arange(len(shape)) + 1, shape)
                axis.plot(
                    places,
                    scaled_like(shape, values) if is_scaled else shape,
                    "--",
                    linewidth=1,
                    label=other_name + ", warped" * (path is not None) + ", scaled" * is_scaled,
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


def channel_of(samples: Samples, channel: int) -> Samples:
    """A stretch that has no samples may lack its channels too."""
    values: Samples = np.atleast_2d(samples)[channel] if samples.size else samples.ravel()
    return values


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
        text = f"{row.get('label', row['query_key'])} in {text}"
    if "other_start_pos" in row:
        text += f", and {place('other_')}"
    return f"{text}: distance {row['distance']:.4g}" if "distance" in row else text

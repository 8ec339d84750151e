"""The keyword arguments that several methods share. docs/reference.md gives their meanings."""

from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

Time = str | float | date | np.datetime64
Duration = str | float | timedelta | np.timedelta64


class CostOptions(TypedDict, total=False):
    metric: str | None
    penalty: float | None
    radius: int | None


class AlignmentOptions(CostOptions, total=False):
    weights: ArrayLike | None
    min_deviation: float | None


class ScaleOptions(AlignmentOptions, total=False):
    min_scale: float | None
    max_scale: float | None


class PathOptions(ScaleOptions, total=False):
    width: int | None
    warping: str | None


class CountOptions(TypedDict, total=False):
    k: int | None
    max_distance: float | None
    min_similarity: float | None
    per_row: int | None


class MatchOptions(PathOptions, CountOptions, total=False):
    pass


class ColumnOptions(TypedDict, total=False):
    series_column: str | None
    key_column: str | None


class QueryColumnOptions(TypedDict, total=False):
    query_column: str | None
    query_key_column: str | None


class RowOptions(TypedDict, total=False):
    """For a table of readings or of chunks."""

    value_column: str | None
    value_columns: Sequence[str] | None
    time_column: str | None
    key_column: str | None
    rate: float | str | None
    max_gap: Duration | None
    step: Duration | None
    origin: Time | None
    keys: Iterable[Any] | None
    since: Time | None
    until: Time | None


class SearchOptions(MatchOptions, RowOptions, total=False):
    series_column: str | None


class BatchOptions(MatchOptions, ColumnOptions, QueryColumnOptions, total=False):
    pass


class SampleOptions(MatchOptions, RowOptions, total=False):
    pass


class LabelOptions(ScaleOptions, CountOptions, RowOptions, QueryColumnOptions, total=False):
    series_column: str | None


class WatchOptions(AlignmentOptions, RowOptions, total=False):
    max_distance: float | None
    min_similarity: float | None
    width: int | None
    flush: bool | None


class ProfileOptions(TypedDict, total=False):
    radius: int | None
    normalization: str | None
    exclusion: int | None
    min_deviation: float | None


class PairOptions(ProfileOptions, RowOptions, total=False):
    k: int | None
    series_column: str | None
    weights: ArrayLike | None
    each_series: bool | None


class WholeOptions(CostOptions, total=False):
    normalization: str | None


class NearestOptions(WholeOptions, ColumnOptions, total=False):
    k: int | None
    max_distance: float | None


class NearestBatchOptions(NearestOptions, QueryColumnOptions, total=False):
    pass


class ClassifyOptions(WholeOptions, QueryColumnOptions, total=False):
    k: int | None
    series_column: str | None


class AverageOptions(TypedDict, total=False):
    radius: int | None
    normalization: str | None
    penalty: float | None


class KMeansOptions(AverageOptions, ColumnOptions, total=False):
    seed: int | None
    max_iterations: int | None


class JoinOptions(TypedDict, total=False):
    point_column: str | None
    key_column: str | None
    other_point_column: str | None
    other_key_column: str | None

"""The package's interface. Each method calls the SQL function that its description names."""

import contextlib
import functools
import os
import sys
import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

import pandas as pd
import psycopg
from numpy.typing import ArrayLike

from gpusdtw import calls, formats, loader, matches, paths, plot, whole
from gpusdtw import options as opts
from gpusdtw.arrays import Samples
from gpusdtw.calls import Tabular, named
from gpusdtw.errors import InputError
from gpusdtw.formats import Data
from gpusdtw.formats.base import ReadOptions
from gpusdtw.labels import label
from gpusdtw.loader import Loaded
from gpusdtw.matches import Origin, Stretch
from gpusdtw.private import Keeper, provide_extension
from gpusdtw.progress import is_watched
from gpusdtw.relations import Relation, TableName
from gpusdtw.session import Session, to_frame

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def connect(to: str | psycopg.Connection[Any] = "", *, progress: bool | None = None) -> "Database":
    """Opens a libpq connection string or URL, or borrows a connection that is open.

    Long work shows a progress bar in a terminal or a notebook, unless `progress` says otherwise.
    """
    closing = contextlib.ExitStack()
    if isinstance(to, str):
        to = open_connection(to)
        closing.callback(to.close)
    return Database(Session(to, is_watched() if progress is None else progress), closing)


def local(
    folder: str | os.PathLike[str] | None = None, *, progress: bool | None = None
) -> "Database":
    """Starts a private cluster in the folder, or a temporary one, and connects to it.

    The cluster stops once every connection that this returned for it is closed, or its process ends.
    """
    with contextlib.ExitStack() as closing:
        keeper = Keeper(folder)
        closing.callback(keeper.release)
        db = connect(keeper.address, progress=progress)
        closing.callback(db.close)
        weakref.finalize(db.connection, keeper.release)
        provide_extension(db._session)
        return Database(db._session, closing.pop_all())


def open_connection(address: str) -> psycopg.Connection[Any]:
    """It prepares no statement, which a pooler may lose, and it decodes a SQL_ASCII database's text."""
    connection = psycopg.connect(address, autocommit=True, prepare_threshold=None)
    if connection.info.encoding == "ascii":
        connection.execute(b"SET client_encoding = 'UTF8'")
    return connection


class Database:
    """Each call is one transaction, or a part of the one that a borrowed connection has open.

    A table is named by a string or by (schema, table), and series in memory may stand in its place.
    Positions count from 1 and include both ends.
    """

    def __init__(self, session: Session, closing: contextlib.ExitStack) -> None:
        self._session = session
        self._closing = closing
        self.connection = session.connection

    def close(self) -> None:
        """A borrowed connection stays open."""
        self._closing.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def load(
        self,
        table: TableName,
        data: Data,
        *,
        if_exists: Literal["fail", "append", "replace"] = "fail",
        one_per_row: bool | None = None,
        known_readings: Literal["skip", "add"] | None = None,
        chunk_size: int | None = None,
        rate: float | None = None,
        quiet: bool = False,
        **options: Unpack[ReadOptions],
    ) -> Loaded:
        """Stores arrays by key, an array of series, a DataFrame, or the files at some paths.

        Readings with uneven times are stored one to a row, unless `one_per_row` is False.
        With `chunk_size`, a row holds at most so many samples, and appending extends a recording.
        Unless it is `quiet`, it prints what it took as the header, key, time and values.
        """
        said: set[str] = set()

        def say(name: str, note: str) -> None:
            if not quiet and (gist := note.partition("; first samples")[0]) not in said:
                print(f"{name}: {note}", file=sys.stderr)
                said.add(gist)

        read = functools.partial(formats.read_all, data, options, say)
        try:
            return loader.load(
                self._session, table, read, if_exists, one_per_row, chunk_size, rate, known_readings
            )
        except InputError as error:
            if "--" in str(error):
                error.add_note(
                    "In Python, an option such as --time-column is the argument time_column, "
                    "and --as-arrays is one_per_row=False."
                )
            raise

    def sql(
        self, statement: str, values: Sequence[Any] | Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Runs any statement, with psycopg's %s placeholders. A NumPy array is sent as a float8[]."""
        with self._session.transaction(), self._session.cursor(psycopg.Cursor) as cursor:
            return to_frame(cursor.execute(statement, values, prepare=False))

    # Subsequences

    def search(
        self,
        query: ArrayLike,
        source: Tabular,
        *,
        normalization: str | None = None,
        **options: Unpack[opts.SearchOptions],
    ) -> pd.DataFrame:
        """Where the query occurs in a table of arrays, of readings or of chunks.

        It is sdtw_search if the table has a column of arrays, and no option names a value column, a
        time column or a rate. Otherwise it is sdtw_search_samples.
        """
        return calls.search_any_layout(
            self._session, query, source, {**named(normalization), **options}
        )

    def search_batch(
        self,
        queries: Tabular,
        source: Tabular,
        *,
        normalization: str | None = None,
        **options: Unpack[opts.BatchOptions],
    ) -> pd.DataFrame:
        """sdtw_search_batch: the same for each of many queries."""
        return calls.search_batch(
            self._session, "sdtw_search_batch", queries, source, {**named(normalization), **options}
        )

    def search_samples(
        self,
        query: ArrayLike,
        source: Tabular,
        *,
        normalization: str | None = None,
        **options: Unpack[opts.SampleOptions],
    ) -> pd.DataFrame:
        """sdtw_search_samples: searches readings or chunks, whatever columns the options name."""
        return calls.search_any_layout(
            self._session, query, source, {**named(normalization), **options}, expects_times=True
        )

    def match(
        self,
        query: ArrayLike,
        series: ArrayLike,
        *,
        normalization: str | None = None,
        **options: Unpack[opts.MatchOptions],
    ) -> pd.DataFrame:
        """sdtw_match: where the query occurs in one array, and when, if it has a time index."""
        return calls.match(self._session, query, series, {**named(normalization), **options})

    def match_path(
        self,
        query: ArrayLike,
        series: ArrayLike,
        start_pos: int,
        end_pos: int,
        *,
        normalization: str | None = None,
        **options: Unpack[opts.PathOptions],
    ) -> pd.DataFrame:
        """sdtw_path: the pairs of positions that one match aligns. For a result's rows, use `paths`."""
        match = {"query": query, "series": series, "start_pos": start_pos, "end_pos": end_pos}
        return self._session.call("sdtw_path", {**match, **named(normalization), **options})

    def label(
        self,
        queries: Tabular,
        source: Tabular,
        *,
        labels: str | ArrayLike | Mapping[Any, Any] | None = None,
        normalization: str | None = None,
        **options: Unpack[opts.LabelOptions],
    ) -> pd.DataFrame:
        """sdtw_label: which of the queries occurs where, in a table of any layout.

        Queries in memory may have `labels`, in order or by key, which become the column `label`.
        """
        return label(self._session, queries, source, labels, {**named(normalization), **options})

    def watch(
        self,
        query: ArrayLike,
        source: TableName,
        progress: TableName,
        *,
        normalization: str | None = None,
        **options: Unpack[opts.WatchOptions],
    ) -> pd.DataFrame:
        """sdtw_watch: the alerts that have settled since the last call with this table of progress."""
        if not (calls.is_table_name(source) and calls.is_table_name(progress)):
            raise InputError(
                "a standing query follows a table, and keeps its progress in another. To search arrays, pass max_distance to search."
            )
        with self._session.transaction():
            own = {"progress": Relation.open(self._session, progress)}
            return calls.search(
                self._session,
                "sdtw_watch",
                query,
                Relation.open(self._session, source),
                {**own, **named(normalization), **options},
                is_timed=True,
            )

    # Motifs and discords

    def profile(
        self,
        series: ArrayLike,
        length: int,
        other: ArrayLike | None = None,
        **options: Unpack[opts.ProfileOptions],
    ) -> pd.DataFrame:
        """series_profile: the nearest neighbour of each window, in `other` if that is given."""
        found = self._session.call(
            "series_profile", {"series": series, "length": length, "other": other, **options}
        )
        calls.add_times(found, series, "start_pos")
        calls.add_times(found, series if other is None else other, "other_start_pos")
        return found

    def motifs(
        self, source: Tabular, length: int, **options: Unpack[opts.PairOptions]
    ) -> pd.DataFrame:
        """dtw_motifs: the closest pairs of windows in a table of any layout."""
        return calls.pairs(self._session, "dtw_motifs", source, length, None, options)

    def discords(
        self,
        source: Tabular,
        length: int,
        *,
        reference: Tabular | None = None,
        **options: Unpack[opts.PairOptions],
    ) -> pd.DataFrame:
        """dtw_discords: the windows that are furthest from any other, or from any in `reference`."""
        return calls.pairs(self._session, "dtw_discords", source, length, reference, options)

    # Whole series

    def distance(self, a: ArrayLike, b: ArrayLike, **options: Unpack[opts.WholeOptions]) -> float:
        """dtw_distance. It is NaN if a series is empty or has a gap."""
        return float(
            self._session.call("dtw_distance", {"a": a, "b": b, **options}).to_numpy()[0, 0]
        )

    def distances(
        self, X: Data, Y: Data | None = None, **options: Unpack[opts.WholeOptions]
    ) -> Samples:
        """The matrix of `distance` from each series of X to each of Y, or of X. It is dtw_search_batch."""
        return whole.distances(self._session, X, Y, options)

    def path(
        self, a: ArrayLike, b: ArrayLike, **options: Unpack[opts.WholeOptions]
    ) -> pd.DataFrame:
        """dtw_path: the pairs of positions that are aligned."""
        return self._session.call("dtw_path", {"a": a, "b": b, **options})

    def nearest(
        self, query: ArrayLike, source: Tabular, **options: Unpack[opts.NearestOptions]
    ) -> pd.DataFrame:
        """dtw_search: the whole series that are nearest to the query."""
        with self._session.transaction():
            table = calls.open_source(self._session, source, options, calls.channels_of(query))
            return calls.search(self._session, "dtw_search", query, table, options)

    def nearest_batch(
        self,
        queries: Tabular,
        source: Tabular,
        **options: Unpack[opts.NearestBatchOptions],
    ) -> pd.DataFrame:
        """dtw_search_batch: the same for each of many queries."""
        return calls.search_batch(self._session, "dtw_search_batch", queries, source, dict(options))

    def classify(
        self,
        queries: Tabular,
        source: Tabular,
        label_column: str | ArrayLike | Mapping[Any, Any] = "label",
        **options: Unpack[opts.ClassifyOptions],
    ) -> pd.DataFrame:
        """dtw_classify: labels each query by a vote of its nearest series.

        For series in memory, `label_column` may be the labels themselves, in order or by key.
        """
        return whole.classify(self._session, queries, source, label_column, options)

    def average(
        self,
        series: Tabular,
        series_column: str | None = None,
        **options: Unpack[opts.AverageOptions],
    ) -> Samples:
        """dtw_average: the barycenter of a table's series, or of arrays such as `samples` returns."""
        return whole.average(self._session, series, series_column, options)

    def kmeans(
        self,
        source: Tabular,
        k: int,
        *,
        initial: Tabular | None = None,
        **options: Unpack[opts.KMeansOptions],
    ) -> pd.DataFrame:
        """dtw_kmeans: a row for each cluster. `explode(["keys", "distances"])` gives one for each series."""
        return whole.kmeans(self._session, source, k, initial, options)

    # Points

    def epsilon_join(
        self,
        source: Tabular,
        epsilon: float,
        other: Tabular | None = None,
        **options: Unpack[opts.JoinOptions],
    ) -> pd.DataFrame:
        """epsilon_join: every pair of points within a distance."""
        return calls.join(self._session, "epsilon_join", source, epsilon, other, options)

    def epsilon_counts(
        self,
        source: Tabular,
        epsilon: float,
        other: Tabular | None = None,
        **options: Unpack[opts.JoinOptions],
    ) -> pd.DataFrame:
        """epsilon_counts: how many points are within a distance of each."""
        return calls.join(self._session, "epsilon_counts", source, epsilon, other, options)

    # Looking at results

    def samples(self, found: pd.DataFrame, *, other: bool = False) -> list[Samples]:
        """The samples of each row of a result. With `other`, those of its query or its neighbour."""
        if other and (origin := Origin.of(found)).is_contest and origin.other.table:
            return [path.query for path in paths.trace_all(self._session, found)]
        return [stretch.samples for stretch in matches.fetch(self._session, found, other)]

    def paths(self, found: pd.DataFrame) -> list[pd.DataFrame]:
        """sdtw_path for each row of a result, in any layout, and under its search's options."""
        return [
            pd.DataFrame({"query_pos": path.query_pos, "pos": path.pos})
            for path in paths.trace_all(self._session, found)
        ]

    def plot(
        self, found: pd.DataFrame, path: str | os.PathLike[str] | None = None, *, limit: int = 10
    ) -> "Figure":
        """Draws the warped query over each of the first `limit` matches. Given a path, it saves that."""
        Origin.of(found)
        shown = found.head(limit)
        if shown.empty:
            raise InputError("there are no matches to draw.")
        with self._session.transaction():
            stretches = matches.fetch(self._session, shown, other=False)
            traced = paths.trace(self._session, shown, stretches)
            others = [Stretch(it.query) for it in traced if it is not None]
            if len(others) < len(shown):
                others = matches.fetch(self._session, shown, other=True)
        figure = plot.draw(shown, len(found), stretches, others, traced)
        if path is not None:
            figure.savefig(path)
        return figure

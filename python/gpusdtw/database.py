"""The package's interface. Each method calls the SQL function that its description names."""

import functools
import json
import os
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

import numpy as np
import pandas as pd
import psycopg
from numpy.typing import ArrayLike
from psycopg import sql

from gpusdtw import calls, formats, loader, matches, plot
from gpusdtw import options as opts
from gpusdtw.arrays import Samples, as_samples
from gpusdtw.calls import as_relation, by_query, named, place_of, query_place, restore_types, single
from gpusdtw.errors import InputError
from gpusdtw.formats import Data
from gpusdtw.formats.base import ReadOptions
from gpusdtw.loader import Loaded
from gpusdtw.matches import Origin, Place, pack
from gpusdtw.progress import is_watched
from gpusdtw.relations import Relation, TableName
from gpusdtw.session import Session, to_frame

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def connect(to: str | psycopg.Connection[Any] = "", *, progress: bool | None = None) -> "Database":
    """Opens a libpq connection string or URL, or borrows a connection that is open.

    Long work shows a progress bar in a terminal or a notebook, unless `progress` says otherwise.
    """
    is_own = isinstance(to, str)
    connection = psycopg.connect(to, autocommit=True) if isinstance(to, str) else to
    return Database(Session(connection, is_watched() if progress is None else progress), is_own)


class Database:
    """Each call is one transaction, or a part of the one that a borrowed connection has open.

    A table is named by a string or by (schema, table). Positions count from 1 and include both ends.
    """

    def __init__(self, session: Session, owns_connection: bool) -> None:
        self._session = session
        self._owns_connection = owns_connection
        self.connection = session.connection

    def close(self) -> None:
        """A borrowed connection stays open."""
        if self._owns_connection:
            self.connection.close()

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
        one_per_row: bool = False,
        chunk_size: int | None = None,
        rate: float | None = None,
        quiet: bool = False,
        **options: Unpack[ReadOptions],
    ) -> Loaded:
        """Stores arrays by key, an array of series, a DataFrame, or the files at some paths.

        With `chunk_size`, a row holds at most so many samples, and appending extends a recording.
        Unless it is `quiet`, it prints what it took as the header, key, time and values.
        """
        last_note = None

        def say(name: str, note: str) -> None:
            nonlocal last_note
            if not quiet and note != last_note:
                print(f"{name}: {note}", file=sys.stderr)
            last_note = note

        read = functools.partial(formats.read_all, data, options, say, one_per_row)
        try:
            return loader.load(self._session, table, read, if_exists, one_per_row, chunk_size, rate)
        except InputError as error:
            if "--" in str(error):
                error.add_note(
                    "In Python, an option such as --time-column is the argument time_column."
                )
            raise

    def sql(
        self, statement: str, values: Sequence[Any] | Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Runs any statement, with psycopg's %s placeholders. A NumPy array is sent as a float8[]."""
        with self._session.transaction(), self._session.cursor(psycopg.Cursor) as cursor:
            return to_frame(cursor.execute(statement, values))

    # Subsequences

    def search(
        self,
        query: ArrayLike,
        source: TableName,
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
        queries: TableName | Data,
        source: TableName,
        *,
        normalization: str | None = None,
        **options: Unpack[opts.BatchOptions],
    ) -> pd.DataFrame:
        """sdtw_search_batch: the same for each of many queries, from a table or as `load` takes them."""
        return calls.search_batch(
            self._session, "sdtw_search_batch", queries, source, {**named(normalization), **options}
        )

    def search_samples(
        self,
        query: ArrayLike,
        source: TableName,
        *,
        normalization: str | None = None,
        **options: Unpack[opts.SampleOptions],
    ) -> pd.DataFrame:
        """sdtw_search_samples: searches readings or chunks, whatever columns the options name."""
        return calls.search(
            self._session,
            "sdtw_search_samples",
            query,
            source,
            {**named(normalization), **options},
            has_rows=True,
        )

    def match(
        self,
        query: ArrayLike,
        series: ArrayLike,
        *,
        normalization: str | None = None,
        **options: Unpack[opts.MatchOptions],
    ) -> pd.DataFrame:
        """sdtw_match: where the query occurs in one array."""
        samples = as_samples(series, "the series")
        given = {**named(normalization), **options}
        found = self._session.call("sdtw_match", {"query": query, "series": samples, **given})
        spans = zip(found["start_pos"], found["end_pos"], strict=True)
        source = Place(
            arrays={str(start): pack(samples[..., start - 1 : end]) for start, end in spans}
        )
        return Origin(source, single(query), given["normalization"]).attach(found)

    def watch(
        self,
        query: ArrayLike,
        source: TableName,
        progress: TableName,
        *,
        max_distance: float,
        normalization: str | None = None,
        **options: Unpack[opts.WatchOptions],
    ) -> pd.DataFrame:
        """sdtw_watch: the alerts that have settled since the last call with this table of progress."""
        with self._session.transaction():
            own = {"progress": Relation.open(self._session, progress), "max_distance": max_distance}
            return calls.search(
                self._session,
                "sdtw_watch",
                query,
                source,
                {**own, **named(normalization), **options},
                has_rows=True,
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
        return self._session.call(
            "series_profile", {"series": series, "length": length, "other": other, **options}
        )

    def motifs(
        self, source: TableName, length: int, **options: Unpack[opts.PairOptions]
    ) -> pd.DataFrame:
        """dtw_motifs: the closest pairs of windows in a table of any layout."""
        return calls.pairs(self._session, "dtw_motifs", source, length, None, options)

    def discords(
        self,
        source: TableName,
        length: int,
        *,
        reference: TableName | None = None,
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

    def path(
        self, a: ArrayLike, b: ArrayLike, **options: Unpack[opts.WholeOptions]
    ) -> pd.DataFrame:
        """dtw_path: the pairs of positions that are aligned."""
        return self._session.call("dtw_path", {"a": a, "b": b, **options})

    def nearest(
        self, query: ArrayLike, source: TableName, **options: Unpack[opts.NearestOptions]
    ) -> pd.DataFrame:
        """dtw_search: the whole series that are nearest to the query."""
        return calls.search(self._session, "dtw_search", query, source, dict(options))

    def nearest_batch(
        self,
        queries: TableName | Data,
        source: TableName,
        **options: Unpack[opts.NearestBatchOptions],
    ) -> pd.DataFrame:
        """dtw_search_batch: the same for each of many queries."""
        return calls.search_batch(self._session, "dtw_search_batch", queries, source, dict(options))

    def classify(
        self,
        queries: TableName | Data,
        source: TableName,
        label_column: str = "label",
        **options: Unpack[opts.ClassifyOptions],
    ) -> pd.DataFrame:
        """dtw_classify: labels each query by a vote of its nearest series."""
        with as_relation(self._session, queries) as (asked, _):
            table = Relation.open(self._session, source)
            arguments = {"queries": asked, "source": table, "label_column": label_column, **options}
            found = self._session.call("dtw_classify", arguments, table.rows)
            restore_types(self._session, found, asked, query_place(asked, options, ()), "query_")
            found["label"] = table.typed(self._session, found["label"], [label_column])
        return by_query(found)

    def average(
        self,
        series: TableName | Data,
        series_column: str | None = None,
        **options: Unpack[opts.AverageOptions],
    ) -> Samples:
        """dtw_average: the barycenter of a table's series, or of arrays such as `samples` returns."""
        with as_relation(self._session, series) as (table, _):
            if series_column is None and len(table.array_columns()) != 1:
                raise InputError(
                    f"{table} does not have just one column of series. Pass series_column."
                )
            function = self._session.function("dtw_average")
            statement = sql.SQL("SELECT {}({}, $1::jsonb) FROM {}").format(
                function.identifier,
                sql.Identifier(table.series_column(series_column)),
                table.identifier,
            )
            with self._session.progress(function.schema, function.name):
                ((average,),) = self._session.rows(
                    statement, json.dumps(options, default=np.generic.item), binary=True
                )
        return np.array(average or [], float)

    def kmeans(
        self,
        source: TableName,
        k: int,
        *,
        initial: TableName | None = None,
        **options: Unpack[opts.KMeansOptions],
    ) -> pd.DataFrame:
        """dtw_kmeans: a row for each cluster. `explode(["keys", "distances"])` gives one for each series."""
        with self._session.transaction():
            table = Relation.open(self._session, source)
            found = self._session.call(
                "dtw_kmeans",
                {
                    "source": table,
                    "k": k,
                    "initial": calls.open_if_named(self._session, initial),
                    **options,
                },
            )
            members = pd.Series([key for keys in found["keys"] for key in keys], dtype=object)
            typed = iter(
                table.typed(self._session, members, place_of(table, options).keys).tolist()
            )
            found["keys"] = pd.Series(
                [[next(typed) for _ in keys] for keys in found["keys"]], dtype=object
            )
        return found

    # Points

    def epsilon_join(
        self,
        source: TableName,
        epsilon: float,
        other: TableName | None = None,
        **options: Unpack[opts.JoinOptions],
    ) -> pd.DataFrame:
        """epsilon_join: every pair of points within a distance."""
        return calls.join(self._session, "epsilon_join", source, epsilon, other, options)

    def epsilon_counts(
        self,
        source: TableName,
        epsilon: float,
        other: TableName | None = None,
        **options: Unpack[opts.JoinOptions],
    ) -> pd.DataFrame:
        """epsilon_counts: how many points are within a distance of each."""
        return calls.join(self._session, "epsilon_counts", source, epsilon, other, options)

    # Looking at results

    def samples(self, found: pd.DataFrame, *, other: bool = False) -> list[Samples]:
        """The samples of each row of a result. With `other`, those of its query or its neighbour."""
        return [stretch.samples for stretch in matches.fetch(self._session, found, other)]

    def plot(
        self, found: pd.DataFrame, path: str | os.PathLike[str] | None = None, *, limit: int = 10
    ) -> "Figure":
        """Draws the query over each of the first `limit` matches, and saves the picture if given a path."""
        Origin.of(found)
        shown = found.head(limit)
        if shown.empty:
            raise InputError("there are no matches to draw.")
        figure = plot.draw(
            shown,
            len(found),
            *(matches.fetch(self._session, shown, other) for other in (False, True)),
        )
        if path is not None:
            figure.savefig(path)
        return figure

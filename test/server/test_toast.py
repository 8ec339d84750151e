"""Long series are read from TOAST as PostgreSQL itself reads them."""

import struct

import numpy as np
import psycopg
import pytest
from cluster import NO_GPU, Cluster

from bench.tables import copy_rows, create_table, one_row

# A chunk holds 499 samples, and the array's header takes the room of five.
LENGTHS = [499 * chunks - 5 + extra for chunks in (4, 5, 8, 9, 100) for extra in (-1, 0, 1)]


def rows(lengths):
    random = np.random.default_rng(len(lengths))
    return [(f"row {length}", random.integers(5, size=length)) for length in lengths]


def read_back(db):
    """series_trim changes nothing in a series that has no gaps."""
    return dict(db.execute("SELECT id, series_trim(samples) FROM stored").fetchall())


def as_lists(series):
    return {key: values.tolist() for key, values in series}


def toast_of(db):
    return one_row(
        db, "SELECT reltoastrelid::regclass::text FROM pg_class WHERE oid = 'stored'::regclass"
    )[0]


@pytest.mark.parametrize("storage", ["external", "pglz", "lz4"])
@pytest.mark.parametrize("schema", ["public", "pg_temp"])
def test_series_that_end_near_the_end_of_a_chunk(cpu, schema, storage):
    with cpu.transaction(force_rollback=True):
        create_table(cpu, f"{schema}.stored", rows(LENGTHS), storage)
        assert read_back(cpu) == as_lists(rows(LENGTHS))


def test_chunks_that_are_scattered_over_reused_pages(cpu):
    create_table(cpu, "pg_temp.stored", rows(range(600, 800)))
    cpu.execute("DELETE FROM stored WHERE cardinality(samples) % 2 = 1")
    cpu.execute("VACUUM stored")
    copy_rows(cpu, "stored", rows(LENGTHS))
    assert read_back(cpu) == as_lists(rows(range(600, 800))[::2] + rows(LENGTHS))


def test_an_intact_value_takes_one_index_scan(cpu):
    with cpu.transaction(force_rollback=True):
        create_table(cpu, "pg_temp.stored", rows(LENGTHS))
        scans = f"SELECT pg_stat_get_xact_numscans('{toast_of(cpu)}_index'::regclass)"
        (before,) = one_row(cpu, scans)
        read_back(cpu)
        assert one_row(cpu, scans) == (before + len(LENGTHS),)


@pytest.mark.parametrize("is_vacuumed", [False, True])
@pytest.mark.parametrize("lost", [0, 7, 20])
def test_a_lost_chunk_raises_the_error_of_postgresql(cpu, lost, is_vacuumed):
    create_table(cpu, "pg_temp.stored", rows([10_000]))
    cpu.execute("CREATE EXTENSION IF NOT EXISTS pg_surgery")
    chunk = one_row(cpu, f"SELECT tableoid, ctid FROM {toast_of(cpu)} WHERE chunk_seq = {lost}")
    cpu.execute("SELECT heap_force_kill(%s::oid, ARRAY[%s::tid])", chunk)
    cpu.execute("DROP EXTENSION pg_surgery")
    if is_vacuumed:
        cpu.execute("VACUUM (INDEX_CLEANUP) stored")
    with pytest.raises(psycopg.errors.DataCorrupted) as expected:
        cpu.execute("SELECT samples FROM stored")
    with pytest.raises(psycopg.errors.DataCorrupted) as error:
        read_back(cpu)
    assert error.value.diag.message_primary == expected.value.diag.message_primary


def test_a_chunk_whose_header_has_lost_a_column_is_read_as_postgresql_reads_it():
    with Cluster(NO_GPU, "ignore_checksum_failure = on") as cluster:
        with cluster.connect() as db:
            create_table(db, "stored", rows([10_000]))
            (path,) = one_row(db, f"SELECT pg_relation_filepath('{toast_of(db)}')")
        cluster.control("stop")
        with (cluster.root / "data" / path).open("r+b") as file:
            # The page's second line pointer leads to a tuple, whose byte 18 counts its columns.
            (line_pointer,) = struct.unpack("<28xI", file.read(32))
            file.seek((line_pointer & 0x7FFF) + 18)
            file.write(bytes([2]))
        cluster.control("start")
        with cluster.connect() as db:
            assert read_back(db) == as_lists(rows([10_000]))

"""A search sees what a SELECT by the same role would see, also with a warm cache."""

import psycopg
import pytest
from calls import CALLS, call, create_samples_view, create_walks


@pytest.fixture
def reader(cluster, db, device):
    create_walks(db, "private", 8, 3000)
    create_walks(db, "shapes", 2, 20, seed=2)
    db.execute("CREATE ROLE reader LOGIN; GRANT SELECT ON shapes TO reader")
    with cluster.connect(device, "reader") as reader:
        yield reader
    db.execute("DROP OWNED BY reader CASCADE; DROP ROLE reader")


@pytest.mark.parametrize("name", CALLS)
def test_grants(db, reader, name):
    expected = call(db, name, "private", "shapes")
    for column in ("id", "samples"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            call(reader, name, "private", "shapes")
        db.execute(f"GRANT SELECT ({column}) ON private TO reader")
    assert call(reader, name, "private", "shapes") == expected

    db.execute("REVOKE SELECT ON shapes FROM reader")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        call(reader, name, "private", "shapes")


@pytest.mark.parametrize("name", CALLS)
def test_row_level_security_and_barrier_views(db, reader, name):
    db.execute("""
        CREATE TEMP TABLE visible AS SELECT * FROM private WHERE id IN ('2', '5');
        CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM private WHERE id IN ('2', '5');
        ALTER TABLE private ENABLE ROW LEVEL SECURITY;
        CREATE POLICY two_rows ON private USING (id IN ('2', '5'));
        GRANT SELECT ON private, barrier TO reader
    """)
    create_samples_view(db, "visible")
    create_samples_view(db, "barrier")
    expected = call(db, name, "visible", "shapes")
    assert call(db, name, "private", "shapes") != expected
    assert call(reader, name, "private", "shapes") == expected
    assert call(reader, name, "barrier", "shapes") == expected


def test_an_overload_cannot_capture_the_scan(db, reader):
    db.execute("GRANT CREATE ON SCHEMA public TO reader")
    reader.execute("""
        CREATE FUNCTION gpusdtw_scan(text, real[], bytea, integer, integer) RETURNS bytea
        RETURN '\\x'::bytea
    """)
    with pytest.raises(psycopg.errors.AmbiguousFunction):
        call(db, "sdtw_search", "private", "shapes")

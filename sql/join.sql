CREATE TABLE places (id integer PRIMARY KEY, at float8[]);
INSERT INTO places VALUES (1, '{0,0}'), (2, '{3,4}'), (10, '[5:6]={0,0}'), (4, '{9,9}'),
    (5, NULL), (6, '{0,NULL}'), (7, '{NaN,0}'), (8, '{Infinity,0}'), (9, '{Infinity,0}');

-- The limit is inclusive, each pair comes once, and the lesser key as bytes comes first.
SELECT * FROM epsilon_join('places', 5) ORDER BY 1, 2;
SELECT * FROM epsilon_join('places', 4.999999999999999);
SELECT * FROM epsilon_join('places', 0);
SELECT * FROM epsilon_counts('places', 5);
SELECT count(*) FROM epsilon_join('places', 1e150);

-- Two relations, of any numeric type. Float64 tells apart what float32 would not.
CREATE TABLE marks (name text, exact numeric[], small smallint[], single real[], large bigint[]);
INSERT INTO marks VALUES ('a', '{9.000000000001,9}', '{3,3}', '{0.5,0}', '{9,11}'), (NULL, '{9,9}', NULL, NULL, NULL);
SELECT * FROM epsilon_join('marks', 0, 'places', 'exact', 'name');
SELECT c, j.* FROM unnest('{small,single,large}'::name[]) AS c,
    epsilon_join('places', 2, 'marks', other_point_column => c, other_key_column => 'name') AS j ORDER BY 1, 2;
SELECT * FROM epsilon_counts('marks', 3, 'places', 'small', 'name');
SELECT count(*) FROM epsilon_join('places', 0, 'places');

-- Nothing to join
CREATE TABLE nowhere (LIKE places);
SELECT count(*) FROM epsilon_join('nowhere', 1);
SELECT count(*) FROM epsilon_join('places', 99, 'nowhere');
SELECT count(*), sum(neighbours) FROM epsilon_counts('places', 99, 'nowhere');
SELECT count(*) FROM epsilon_join(NULL, 1);
SELECT count(*) FROM epsilon_counts('places', NULL);

-- Squares that overflow, and the most dimensions
CREATE TABLE vast (id, at) AS VALUES (1, '{1e308}'::float8[]), (2, '{-1e308}'), (3, '{1e308}');
SELECT * FROM epsilon_join('vast', 1e-300);
CREATE TABLE wide AS SELECT id, array_fill(id, '{1024}') FROM generate_series(1, 2) AS id;
SELECT * FROM epsilon_join('wide', 32);

DROP TABLE places, marks, nowhere, vast, wide;

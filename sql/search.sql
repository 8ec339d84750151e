CREATE TABLE signals (id integer PRIMARY KEY, site text, samples real[]);
INSERT INTO signals VALUES
    (10, 'north', '{0,5,0,9,9,0,4,0}'),
    (2, 'north', '{9,0,5,0,9}'),
    (3, 'south', '{0,3,0,NULL,0,2,0}'),
    (4, 'south', NULL),
    (5, 'south', '{}');

-- Equal distances go by the key's text, so 10 comes before 2.
SELECT * FROM sdtw_search('{0,5,0}', 'signals', 4, normalization => 'none');
SELECT * FROM sdtw_search('{0,5,0}', 'signals', 1, normalization => 'none');
SELECT * FROM sdtw_search('{0,5,0}', 'signals', per_row => 1, normalization => 'none');
SELECT * FROM sdtw_search('{0,5,0}', 'signals', max_distance => 2, normalization => 'none');
SELECT * FROM sdtw_search('{0,5,0}', 'signals', 3, key_column => 'site', normalization => 'NONE');
SELECT count(*) AS default_k FROM sdtw_search('{0}', 'signals');
SELECT count(*) AS all_samples FROM sdtw_search('{0}', 'signals', max_distance => 'Infinity');
SELECT rows, samples, cells, readers FROM gpusdtw_last_search();
SELECT count(*) FROM sdtw_search(NULL, 'signals');
SELECT count(*) FROM sdtw_search('{1}', NULL);

-- A batch: k for each query, and a warning for each bad one.
CREATE TABLE shapes (name text, points integer[]);
INSERT INTO shapes VALUES
    ('peak', '{0,5,0}'), (NULL, '{2}'), ('flat', '{9,9}'), ('gap', '{1,NULL}'), ('empty', '{}'), ('null', NULL);
SELECT * FROM sdtw_search_batch('shapes', 'signals', normalization => 'none');
DELETE FROM shapes WHERE name IN ('gap', 'empty', 'null');
SELECT * FROM sdtw_search_batch('shapes', 'signals', 2, normalization => 'none');

-- The aggregate takes any SELECT.
SELECT sdtw_agg(id, samples, '{0,5,0}', '{"k": 1, "normalization": "none", "radius": null}') FROM signals;
SELECT m.* FROM sdtw_matches((
    SELECT sdtw_agg(id, samples, '{0,5,0}', '{"per_row": 1, "normalization": "none"}')
    FROM signals WHERE site = 'south')) AS m;
SELECT name, site, m.*
FROM (SELECT name, site, sdtw_agg(id, samples, points, '{"k": 1, "normalization": "none"}') AS found
      FROM signals, shapes GROUP BY name, site) AS g, sdtw_matches(found) AS m
ORDER BY name, site;
SELECT id, sdtw_agg(id, samples, '{3}', '{"k": 1, "normalization": "none"}') OVER (ORDER BY id) -> 0 ->> 'key' AS best
FROM signals;
SELECT sdtw_agg(id, samples, '{1}') FROM signals WHERE false;
SELECT sdtw_agg(id, samples, NULL) FROM signals;

-- Distances keep all their bits on the way through jsonb.
SELECT count(*) AS differences FROM (
    SELECT * FROM sdtw_search('{0,5,1}', 'signals')
    EXCEPT SELECT * FROM sdtw_matches((SELECT sdtw_agg(id, samples, '{0,5,1}') FROM signals))) AS d;

-- Views and partitions.
CREATE VIEW doubled AS SELECT id, samples || samples AS twice FROM signals WHERE id = 2;
SELECT * FROM sdtw_search('{0,5,0}', 'doubled', 2, normalization => 'none');
CREATE TABLE parted (id integer PRIMARY KEY, samples real[]) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (3);
CREATE TABLE high PARTITION OF parted DEFAULT;
SELECT count(*) FROM sdtw_search('{0,5,0}', 'parted');
INSERT INTO parted SELECT id, samples FROM signals;
SELECT * FROM sdtw_search('{0,5,0}', 'parted', 3, normalization => 'none');

DROP VIEW doubled;
DROP TABLE signals, shapes, parted;

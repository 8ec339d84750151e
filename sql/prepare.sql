-- A filter is a centred convolution. The end samples repeat, and a gap spreads over the filter.
SELECT series_filter('{0,0,1,0,0}', '{1,2,3}') AS impulse, series_filter('{1,4,9}', '{1,0,-1}') AS slope;
SELECT series_smooth('{3,6,9,NULL,3,3,3}', 3), series_smooth('{{0,3},{6,0}}', 3) AS channels, series_smooth('{}', 3) AS empty;

-- Resampling keeps the ends.
SELECT length, series_resample('{0,10,NULL,4}', length) FROM (VALUES (0), (1), (2), (4), (7)) AS v (length);
SELECT series_resample('{{0,4},{8,0}}', 5) AS channels, series_resample('{7}', 3) AS single, series_resample('{}', 3) AS empty;
SELECT series_znorm('{{1,3},{50,10}}');

-- Each sample goes to the nearest point of the grid, and several there are averaged.
CREATE TABLE raw (n integer, value real);
INSERT INTO raw VALUES (41, 8), (10, 1), (19, 2), (22, 4), (50, NULL);
SELECT series_agg(n, value, 10) AS number,
       series_agg('2024-01-01'::date + n, value, '10 days') AS date,
       series_agg('2024-01-01'::timestamp + n * interval '1 s', value, '10 s') AS timestamp,
       series_agg('2024-01-01'::timestamptz + n * interval '1 s', value, '10 s') AS timestamptz
FROM raw;
SELECT series_agg(n, value, 10) IS NULL AS no_rows FROM raw WHERE false;
DROP TABLE raw;
SELECT series_agg(1700000000000000000 + 100 * n, n, 100) AS nanoseconds FROM generate_series(0, 4) AS n;

-- Bytes are little-endian: 1.0 is 3f800000 as a float32, and 3ff0000000000000 as a float64.
SELECT series_to_bytes('{1,-2}'), series_to_bytes('{1}', 'float64'), series_to_bytes('{{1},{-2}}', 'INT16', false);
SELECT series_from_bytes('\x0000803f0000c07f'), series_from_bytes('\x000000000000f03f', 'float64'),
       series_from_bytes('\x0100feff', 'int16'), series_from_bytes('') AS empty;

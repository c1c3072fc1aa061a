-- TUMBLE in each spelling, aggregates in each type, windows over windows, and the casts that INSERT adds.
CREATE TABLE readings (
  id INT,
  site STRING,
  sensor INT,
  tiny TINYINT,
  n INT,
  price DECIMAL(6, 2),
  x DOUBLE,
  ok BOOLEAN,
  opened TIME(3),
  ts TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '1' DAY
) WITH (
  'connector' = 'kafka',
  'topic' = 'readings',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'format' = 'json'
);

CREATE TABLE instants (
  id INT,
  site STRING,
  x DOUBLE,
  epoch_ms BIGINT,
  arrived AS PROCTIME(),
  ts AS TO_TIMESTAMP_LTZ(epoch_ms, 3),
  WATERMARK FOR ts AS ts - INTERVAL '1' DAY
) WITH (
  'connector' = 'kafka',
  'topic' = 'readings',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'format' = 'json'
);

CREATE TABLE typed (
  site STRING,
  ending TIMESTAMP(3),
  tiny_sum TINYINT,
  tiny_mean TINYINT,
  n_sum INT,
  n_mean INT,
  price_sum DECIMAL(38, 2),
  price_mean DECIMAL(38, 6),
  float_sum FLOAT,
  x_mean DOUBLE,
  any_ok BOOLEAN,
  earliest TIMESTAMP(3),
  passed BIGINT,
  lowest DECIMAL(6, 2)
) WITH (
  'connector' = 'kafka',
  'topic' = 'typed',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE shifted (
  odd INT,
  starting TIMESTAMP(3),
  last_instant TIMESTAMP_LTZ(3),
  spread DOUBLE,
  first_site STRING
) WITH (
  'connector' = 'kafka',
  'topic' = 'shifted',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE older (
  site STRING,
  starting TIMESTAMP(3),
  ending TIMESTAMP(3),
  last_instant TIMESTAMP(3),
  share DECIMAL(10, 2)
) WITH (
  'connector' = 'kafka',
  'topic' = 'older',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE sensors_seen (
  starting TIMESTAMP(3),
  sensors BIGINT
) WITH (
  'connector' = 'kafka',
  'topic' = 'sensors_seen',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE half_hours (
  starting TIMESTAMP(3),
  busiest BIGINT,
  readings BIGINT
) WITH (
  'connector' = 'kafka',
  'topic' = 'half_hours',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE second_halves (
  starting TIMESTAMP(3),
  readings BIGINT
) WITH (
  'connector' = 'kafka',
  'topic' = 'second_halves',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE labelled (
  id INT,
  starting TIMESTAMP(3),
  last_instant TIMESTAMP(3)
) WITH (
  'connector' = 'kafka',
  'topic' = 'labelled',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE assigned (
  id BIGINT NOT NULL,
  unlisted STRING,
  coarse TIMESTAMP(0),
  on_day DATE,
  at_time TIME,
  instant TIMESTAMP_LTZ(3),
  narrow DECIMAL(3, 1),
  single FLOAT,
  short_name VARCHAR(2),
  opened TIME(3)
) WITH (
  'connector' = 'kafka',
  'topic' = 'assigned',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE ticks (
  tick INT
) WITH (
  'connector' = 'kafka',
  'topic' = 'ticks',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE VIEW five_minutes AS
SELECT site, window_time AS rowtime, COUNT(*) AS readings
FROM TUMBLE(TABLE readings, DESCRIPTOR(ts), INTERVAL '5' MINUTE)
GROUP BY site, window_start, window_end, window_time;

EXECUTE STATEMENT SET
BEGIN

INSERT INTO typed
SELECT site, window_end, SUM(tiny), AVG(tiny), SUM(n), AVG(n), SUM(price), AVG(price), SUM(CAST(x AS FLOAT)), AVG(x),
       MAX(ok), CAST(MIN(ts) AS TIMESTAMP(3)), COUNT(*) FILTER (WHERE ok), MIN(price) FILTER (WHERE n > 1)
FROM TABLE(TUMBLE(TABLE readings, DESCRIPTOR(ts), INTERVAL '10' MINUTE))
GROUP BY window_start, site, window_end;

INSERT INTO shifted
SELECT MOD(id, 2), window_start, window_time, MAX(x) - MIN(x), MIN(site)
FROM TABLE(TUMBLE(DATA => TABLE instants, TIMECOL => DESCRIPTOR(ts), SIZE => INTERVAL '15' MINUTE, `OFFSET` => INTERVAL '-4' MINUTE))
GROUP BY MOD(id, 2), window_start, window_end, window_time
HAVING COUNT(x) > 3;

INSERT INTO older
SELECT UPPER(site), TUMBLE_START(ts, INTERVAL '20' MINUTE), TUMBLE_END(ts, INTERVAL '20' MINUTE),
       TUMBLE_ROWTIME(ts, INTERVAL '20' MINUTE), 100.0 * COUNT(n) / COUNT(*)
FROM readings
WHERE site IS NOT NULL
GROUP BY TUMBLE(ts, INTERVAL '20' MINUTE), site;

INSERT INTO sensors_seen
SELECT window_start, COUNT(sensor)
FROM (SELECT DISTINCT sensor, window_start, window_end FROM TUMBLE(TABLE readings, DESCRIPTOR(ts), INTERVAL '3' MINUTE))
GROUP BY window_start, window_end;

INSERT INTO half_hours
SELECT window_start, MAX(readings), SUM(readings)
FROM TUMBLE(TABLE five_minutes, DESCRIPTOR(rowtime), INTERVAL '30' MINUTE)
GROUP BY window_start, window_end;

INSERT INTO second_halves
SELECT window_start, COUNT(*)
FROM TUMBLE(TABLE readings, DESCRIPTOR(ts), INTERVAL '10' MINUTE)
WHERE ts >= window_start + INTERVAL '5' MINUTE
GROUP BY window_start, window_end;

INSERT INTO labelled
SELECT id, window_start, window_time FROM TUMBLE(TABLE readings, DESCRIPTOR(ts), INTERVAL '7' MINUTE) WHERE id < 20;

INSERT INTO assigned (opened, id, coarse, on_day, at_time, instant, narrow, single, short_name)
SELECT opened, id, moment, moment, moment, moment, x, price, site
FROM (SELECT *, CAST(ts AS TIMESTAMP(6)) AS moment FROM readings)
WHERE id < 20;

INSERT INTO ticks
WITH few AS (SELECT * FROM readings WHERE id < 3)
SELECT 1 FROM (SELECT id FROM few UNION ALL SELECT id FROM few);

END;

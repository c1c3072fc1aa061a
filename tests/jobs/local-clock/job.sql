-- A TIMESTAMP_LTZ is shown and taken apart in the job's time zone. In New York, 3 November 2024 had two of 01:00.
SET 'table.local-time-zone' = 'America/New_York';

CREATE TABLE readings (
  meter      STRING,
  epoch_ms   BIGINT,
  watt_hours INT,
  ts AS TO_TIMESTAMP_LTZ(epoch_ms, 3),
  WATERMARK FOR ts AS ts - INTERVAL '3' HOUR
) WITH (
  'connector' = 'kafka',
  'topic' = 'readings',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'format' = 'json'
);

CREATE TABLE flights (
  origin  STRING,
  left_at TIMESTAMP_LTZ(3) METADATA FROM 'timestamp',
  WATERMARK FOR left_at AS left_at - INTERVAL '1' MINUTE
) WITH (
  'connector' = 'kafka',
  'topic' = 'flights',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'format' = 'json'
);

CREATE TABLE local_clock (
  ts           TIMESTAMP_LTZ(3),
  wall_clock   TIMESTAMP(3),
  local_date   DATE,
  local_hour   BIGINT,
  shown        STRING,
  from_seconds STRING
) WITH (
  'connector' = 'kafka',
  'topic' = 'local_clock',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

EXECUTE STATEMENT SET
BEGIN

INSERT INTO local_clock
SELECT ts, CAST(ts AS TIMESTAMP(3)) AS wall_clock, CAST(ts AS DATE) AS local_date, HOUR(ts) AS local_hour,
       DATE_FORMAT(ts, 'yyyy-MM-dd HH:mm') AS shown, FROM_UNIXTIME(epoch_ms / 1000) AS from_seconds
FROM readings
WHERE meter = 'm0';

END;

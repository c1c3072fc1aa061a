-- Windows shifted by an offset, and windows over the results of other windows.
CREATE TABLE flights (
  origin    STRING,
  scheduled TIMESTAMP(3),
  dep_delay INT,
  distance  INT,
  WATERMARK FOR scheduled AS scheduled - INTERVAL '1' DAY
) WITH (
  'connector' = 'kafka',
  'topic' = 'flights',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'format' = 'json'
);

CREATE VIEW quarter_hours AS
SELECT origin, window_time AS rowtime, COUNT(*) AS planned, SUM(distance) AS miles
FROM TABLE(TUMBLE(TABLE flights, DESCRIPTOR(scheduled), INTERVAL '15' MINUTE))
GROUP BY origin, window_start, window_end, window_time;

CREATE TABLE operating_days (
  origin          STRING,
  window_start    TIMESTAMP(3),
  window_end      TIMESTAMP(3),
  planned         BIGINT,
  busiest_quarter BIGINT,
  active_quarters BIGINT,
  miles           INT
) WITH (
  'connector' = 'kafka',
  'topic' = 'operating_days',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE weeks_from_monday (
  window_start TIMESTAMP(3),
  window_end   TIMESTAMP(3),
  planned      BIGINT,
  worst_delay  INT
) WITH (
  'connector' = 'kafka',
  'topic' = 'weeks_from_monday',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

EXECUTE STATEMENT SET
BEGIN

INSERT INTO operating_days
SELECT origin, window_start, window_end, SUM(planned) AS planned, MAX(planned) AS busiest_quarter,
       COUNT(*) AS active_quarters, SUM(miles) AS miles
FROM TABLE(TUMBLE(TABLE quarter_hours, DESCRIPTOR(rowtime), INTERVAL '1' DAY, INTERVAL '8' HOUR))
GROUP BY origin, window_start, window_end;

-- The epoch was a Thursday.
INSERT INTO weeks_from_monday
SELECT window_start, window_end, COUNT(*) AS planned, MAX(dep_delay) AS worst_delay
FROM TABLE(TUMBLE(TABLE flights, DESCRIPTOR(scheduled), INTERVAL '7' DAY, INTERVAL '4' DAY))
GROUP BY window_start, window_end;

END;

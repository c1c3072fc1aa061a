-- The older GROUP BY TUMBLE.
CREATE TABLE flights (
  carrier   STRING,
  origin    STRING,
  dest      STRING,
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

CREATE TABLE carrier_days (
  carrier      STRING,
  day_start    TIMESTAMP(3),
  day_end      TIMESTAMP(3),
  last_instant TIMESTAMP(3),
  planned      BIGINT,
  miles        INT
) WITH (
  'connector' = 'kafka',
  'topic' = 'carrier_days',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

EXECUTE STATEMENT SET
BEGIN

INSERT INTO carrier_days
SELECT carrier, TUMBLE_START(scheduled, INTERVAL '1' DAY) AS day_start, TUMBLE_END(scheduled, INTERVAL '1' DAY) AS day_end,
       TUMBLE_ROWTIME(scheduled, INTERVAL '1' DAY) AS last_instant, COUNT(*) AS planned, SUM(distance) AS miles
FROM flights
GROUP BY carrier, TUMBLE(scheduled, INTERVAL '1' DAY)
HAVING COUNT(*) > 1;

END;

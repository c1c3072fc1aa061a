-- Late rows at exact boundaries: a window fires at a watermark of its end less 1 ms.
CREATE TABLE events (
  sensor STRING,
  flag   BIGINT,
  ts     TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH (
  'connector' = 'kafka',
  'topic' = 'events',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'format' = 'json',
  'scan.watermark.emit.strategy' = 'on-event'
);

CREATE TABLE tumbled (
  window_start TIMESTAMP(3),
  window_end   TIMESTAMP(3),
  events       BIGINT,
  flags        BIGINT
) WITH (
  'connector' = 'kafka',
  'topic' = 'tumbled',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE labelled (
  flag         BIGINT,
  ts           TIMESTAMP(3),
  window_start TIMESTAMP(3)
) WITH (
  'connector' = 'kafka',
  'topic' = 'labelled',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

EXECUTE STATEMENT SET
BEGIN

-- Each event's flag is its own power of two, so a sum tells which events were counted.
INSERT INTO tumbled
SELECT window_start, window_end, COUNT(*) AS events, SUM(flag) AS flags
FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '10' SECOND))
GROUP BY window_start, window_end;

-- Without an aggregate, nothing is late.
INSERT INTO labelled
SELECT flag, ts, window_start
FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '10' SECOND));

END;

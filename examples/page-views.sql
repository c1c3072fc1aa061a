-- Views and load times of each page, every two seconds. `skidway demo` runs this job.
CREATE TABLE page_views (
  page      STRING,
  status    INT,
  load_ms   INT,
  viewed_at TIMESTAMP(3),
  -- A view may arrive up to half a second after later ones.
  WATERMARK FOR viewed_at AS viewed_at - INTERVAL '0.5' SECOND
) WITH (
  'connector' = 'kafka',
  'topic' = 'page_views',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'json'
);

CREATE TABLE page_stats (
  window_start TIMESTAMP(3),
  window_end   TIMESTAMP(3),
  page         STRING,
  `views`      BIGINT,
  errors       INT,
  mean_ms      INT,
  slowest_ms   INT
) WITH (
  'connector' = 'kafka',
  'topic' = 'page_stats',
  'format' = 'json'
);

INSERT INTO page_stats
SELECT window_start, window_end, page,
       COUNT(*), SUM(CASE WHEN status >= 500 THEN 1 ELSE 0 END), AVG(load_ms), MAX(load_ms)
FROM TABLE(TUMBLE(TABLE page_views, DESCRIPTOR(viewed_at), INTERVAL '2' SECOND))
GROUP BY page, window_start, window_end;

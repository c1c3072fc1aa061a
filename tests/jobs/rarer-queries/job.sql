-- The rarer aggregates, and the rarer forms of FROM and GROUP BY. Each result is one text, after its query's name.
CREATE TABLE orders (
  id INT,
  shop STRING,
  cents INT,
  buyer INT,
  tags ARRAY<STRING>,
  ts TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '1' HOUR
) WITH (
  'connector' = 'kafka',
  'topic' = 'orders',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'format' = 'json'
);

CREATE TABLE shops (
  shop STRING,
  owner INT,
  ts TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '1' HOUR
) WITH (
  'connector' = 'kafka',
  'topic' = 'shops',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'format' = 'json'
);

CREATE VIEW latest AS
SELECT id, shop, cents, buyer, ts
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY MOD(id * id, 23) ORDER BY ts DESC) AS age FROM orders)
WHERE age = 1;

CREATE TABLE appended (
  name STRING,
  text STRING
) WITH (
  'connector' = 'kafka',
  'topic' = 'appended',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE updated (
  name STRING,
  text STRING,
  PRIMARY KEY (name, text) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka',
  'topic' = 'updated',
  'properties.bootstrap.servers' = 'localhost:9092',
  'key.format' = 'json',
  'value.format' = 'json'
);

EXECUTE STATEMENT SET
BEGIN

INSERT INTO appended VALUES ('fixed rows', 'one'), ('fixed rows', UPPER('three'));

INSERT INTO appended SELECT 'no table', CAST(1 + 1 AS STRING);

INSERT INTO appended
SELECT 'window lists', CAST(ROW(shop, window_end, LISTAGG(CAST(id AS STRING), '-'), ARRAY_AGG(buyer),
  CHAR_LENGTH(LISTAGG(DISTINCT tags[1])), ARRAY_SORT(ARRAY_AGG(DISTINCT tags[1])), COLLECT(buyer),
  VAR_POP(cents)) AS STRING)
FROM TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '5' MINUTE) GROUP BY shop, window_start, window_end;

INSERT INTO appended
SELECT 'hop lists', CAST(ROW(shop, window_end, ARRAY_SORT(ARRAY_AGG(id)), COLLECT(buyer),
  STDDEV_SAMP(cents)) AS STRING)
FROM HOP(TABLE orders, DESCRIPTOR(ts), INTERVAL '5' MINUTE, INTERVAL '10' MINUTE) GROUP BY shop, window_start, window_end;

INSERT INTO appended
SELECT 'window rollup', CAST(ROW(window_end, shop, GROUPING(shop), SUM(cents)) AS STRING)
FROM TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '5' MINUTE) GROUP BY window_start, window_end, ROLLUP (shop);

INSERT INTO appended
SELECT 'frames', CAST(ROW(id, FIRST_VALUE(buyer) OVER w, LAST_VALUE(buyer) OVER w, LISTAGG(tags[1]) OVER w,
  ARRAY_AGG(id) OVER w, COLLECT(buyer) OVER w, VAR_POP(cents) OVER w) AS STRING)
FROM orders
  WINDOW w AS (PARTITION BY shop ORDER BY ts ROWS BETWEEN 2 PRECEDING AND CURRENT ROW);

INSERT INTO appended
SELECT 'ranks', CAST(ROW(id, RANK() OVER w, DENSE_RANK() OVER w) AS STRING)
FROM orders WINDOW w AS (PARTITION BY shop ORDER BY ts);

INSERT INTO appended
SELECT 'bare session', CAST(ROW(id, window_start, window_end) AS STRING)
FROM SESSION(TABLE orders PARTITION BY shop, DESCRIPTOR(ts), INTERVAL '2' MINUTE);

INSERT INTO updated
SELECT 'session by others', CAST(ROW(buyer, window_start, window_end, COUNT(*)) AS STRING)
FROM SESSION(TABLE orders PARTITION BY shop, DESCRIPTOR(ts), INTERVAL '2' MINUTE)
  GROUP BY buyer, window_start, window_end;

INSERT INTO appended
SELECT 'tumble of updates', CAST(ROW(window_end, COUNT(*), SUM(cents), MIN(cents), COUNT(DISTINCT shop)) AS STRING)
FROM TUMBLE(TABLE latest, DESCRIPTOR(ts), INTERVAL '5' MINUTE) GROUP BY window_start, window_end;

INSERT INTO appended
SELECT 'hop of updates', CAST(ROW(shop, window_end, COUNT(*), MAX(cents)) AS STRING)
FROM HOP(TABLE latest, DESCRIPTOR(ts), INTERVAL '5' MINUTE, INTERVAL '10' MINUTE) GROUP BY shop, window_start, window_end;

INSERT INTO appended
SELECT 'group window of updates', CAST(ROW(TUMBLE_END(ts, INTERVAL '5' MINUTE), COUNT(*), SUM(cents)) AS STRING)
FROM latest GROUP BY TUMBLE(ts, INTERVAL '5' MINUTE);

INSERT INTO appended
SELECT /*+ BROADCAST(v) */ 'values', CAST(ROW(id, city, rate) AS STRING)
FROM orders JOIN (VALUES ('a', 'Aix', 1.5), ('b', 'Bergen', 10), ('c', CAST(NULL AS STRING), 2)) AS v (shop, city, rate)
  ON orders.shop = v.shop;

INSERT INTO appended
SELECT 'constant array', CAST(ROW(n) AS STRING)
FROM UNNEST(ARRAY[2, 1, 2]) AS u (n);

INSERT INTO appended
SELECT 'lateral unnest', CAST(ROW(id, tag) AS STRING)
FROM orders, LATERAL UNNEST(tags) AS u (tag);

INSERT INTO appended
SELECT 'lateral rows', CAST(ROW(s.shop, o.id) AS STRING)
FROM shops s, LATERAL (SELECT id FROM orders WHERE shop = s.shop AND cents > 700) o;

INSERT INTO appended
SELECT 'options', CAST(ROW(id) AS STRING)
FROM orders /*+ OPTIONS('scan.startup.mode' = 'specific-offsets', 'scan.startup.specific-offsets' = 'partition:0,offset:37') */ AS o;

INSERT INTO appended
SELECT 'watermark', CAST(ROW(id) AS STRING)
FROM orders WHERE CURRENT_WATERMARK(ts) IS NULL OR ts > CURRENT_WATERMARK(ts);

INSERT INTO appended
SELECT 'in order of time', CAST(ROW(id) AS STRING)
FROM (SELECT id, ts FROM orders ORDER BY ts);

INSERT INTO updated
SELECT 'lists', CAST(ROW(shop, LISTAGG(tags[1]), LISTAGG(DISTINCT tags[1], '|'), ARRAY_AGG(tags[1]), ARRAY_AGG(tags[1]
  IGNORE NULLS), ARRAY_AGG(DISTINCT buyer), ARRAY_AGG(id) FILTER (WHERE id > 99), COLLECT(buyer),
  COLLECT(id) FILTER (WHERE id > 99)) AS STRING)
FROM orders GROUP BY shop;

INSERT INTO updated
SELECT 'json', CAST(ROW(shop, JSON_OBJECTAGG(CAST(id AS STRING) VALUE tags[1]), JSON_ARRAYAGG(buyer)) AS STRING)
FROM orders GROUP BY shop;

INSERT INTO updated
SELECT 'integer spreads', CAST(ROW(shop, STDDEV(cents), STDDEV_POP(cents), VARIANCE(cents), VAR_POP(cents * 1000),
  VAR_SAMP(CAST(cents AS BIGINT)), VAR_SAMP(cents) FILTER (WHERE id < 3)) AS STRING)
FROM orders GROUP BY shop;

INSERT INTO updated
SELECT 'fractional spreads', CAST(ROW(shop, STDDEV_SAMP(cents / 7e0), VAR_POP(CAST(cents AS FLOAT) / 3),
  VAR_SAMP(CAST(cents * 0.0137 AS DECIMAL(10, 4))), STDDEV_POP(CAST(cents * 1.37 AS DECIMAL(10, 2)))) AS STRING)
FROM orders GROUP BY shop;

INSERT INTO updated
SELECT 'percentiles', CAST(ROW(shop, PERCENTILE(cents, 0.3), PERCENTILE(buyer, ARRAY[0.0, 0.5, 0.95, 1.0])) AS STRING)
FROM orders GROUP BY shop;

INSERT INTO updated
SELECT 'lists of updates', CAST(ROW(shop, ARRAY_SORT(ARRAY_AGG(id)), COLLECT(buyer),
  CHAR_LENGTH(LISTAGG(CAST(id AS STRING))), VAR_POP(cents), FIRST_VALUE(shop)) AS STRING)
FROM latest GROUP BY shop;

INSERT INTO updated
SELECT 'cube', CAST(ROW(shop, MOD(buyer, 2), GROUPING(shop, MOD(buyer, 2)), COUNT(*), COUNT(shop)) AS STRING)
FROM orders GROUP BY CUBE (shop, MOD(buyer, 2));

INSERT INTO updated
SELECT 'grouping sets', CAST(ROW(shop, buyer, GROUPING_ID(buyer, shop), SUM(cents)) AS STRING)
FROM orders GROUP BY GROUPING SETS ((shop, buyer), (buyer), ()) HAVING COUNT(*) > 1;

INSERT INTO updated
SELECT 'lateral count', CAST(ROW(s.shop, o.n, o.most) AS STRING)
FROM shops s, LATERAL (SELECT COUNT(*) AS n, MAX(cents) AS most FROM orders WHERE shop = s.shop) o;

INSERT INTO updated
SELECT 'in under or', CAST(ROW(id) AS STRING)
FROM orders WHERE cents < 200 OR buyer IN (SELECT owner FROM shops);

INSERT INTO updated
SELECT 'tests as values', CAST(ROW(id, buyer IN (SELECT owner FROM shops), shop NOT IN (SELECT shop FROM shops WHERE
  owner < 3), EXISTS (SELECT 1 FROM shops WHERE owner = o.buyer)) AS STRING)
FROM orders o;

INSERT INTO updated
SELECT 'test in an aggregate', CAST(ROW(shop, SUM(CASE WHEN buyer IN (SELECT owner FROM shops) THEN 1 ELSE 0 END)) AS
  STRING)
FROM orders GROUP BY shop;

INSERT INTO updated
SELECT 'intersect all', CAST(ROW(buyer, COUNT(*)) AS STRING)
FROM (SELECT buyer FROM orders INTERSECT ALL SELECT MOD(id, 9) FROM orders) GROUP BY buyer;

INSERT INTO updated
SELECT 'except all', CAST(ROW(buyer, COUNT(*)) AS STRING)
FROM (SELECT buyer FROM orders EXCEPT ALL SELECT owner FROM shops) GROUP BY buyer;

END;

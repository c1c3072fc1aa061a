-- Less common joins, subqueries, set operations and ranks. Those with a plain kafka sink must be planned as append-only.
-- The expected rows are not Flink's: SQLite gave them, for the same or equivalent queries.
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

CREATE TABLE joined_using (
  shop STRING,
  id INT,
  owner INT
) WITH (
  'connector' = 'kafka',
  'topic' = 'joined_using',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE narrowed_outer (
  id INT,
  owner INT
) WITH (
  'connector' = 'kafka',
  'topic' = 'narrowed_outer',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE unmatched (
  id INT,
  PRIMARY KEY (id) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka',
  'topic' = 'unmatched',
  'properties.bootstrap.servers' = 'localhost:9092',
  'key.format' = 'json',
  'value.format' = 'json'
);

CREATE TABLE nulls_match (
  id INT,
  owner INT
) WITH (
  'connector' = 'kafka',
  'topic' = 'nulls_match',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE computed_keys (
  id INT,
  shop STRING
) WITH (
  'connector' = 'kafka',
  'topic' = 'computed_keys',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE not_in_owners (
  id INT,
  PRIMARY KEY (id) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka',
  'topic' = 'not_in_owners',
  'properties.bootstrap.servers' = 'localhost:9092',
  'key.format' = 'json',
  'value.format' = 'json'
);

CREATE TABLE outdone (
  id INT
) WITH (
  'connector' = 'kafka',
  'topic' = 'outdone',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE dearest (
  id INT,
  cents INT,
  PRIMARY KEY (id) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka',
  'topic' = 'dearest',
  'properties.bootstrap.servers' = 'localhost:9092',
  'key.format' = 'json',
  'value.format' = 'json'
);

CREATE TABLE order_counts (
  shop STRING,
  orders BIGINT,
  PRIMARY KEY (shop) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka',
  'topic' = 'order_counts',
  'properties.bootstrap.servers' = 'localhost:9092',
  'key.format' = 'json',
  'value.format' = 'json'
);

CREATE TABLE in_either (
  shop STRING,
  PRIMARY KEY (shop) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka',
  'topic' = 'in_either',
  'properties.bootstrap.servers' = 'localhost:9092',
  'key.format' = 'json',
  'value.format' = 'json'
);

CREATE TABLE in_both (
  shop STRING,
  PRIMARY KEY (shop) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka',
  'topic' = 'in_both',
  'properties.bootstrap.servers' = 'localhost:9092',
  'key.format' = 'json',
  'value.format' = 'json'
);

CREATE TABLE in_one (
  shop STRING,
  PRIMARY KEY (shop) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka',
  'topic' = 'in_one',
  'properties.bootstrap.servers' = 'localhost:9092',
  'key.format' = 'json',
  'value.format' = 'json'
);

CREATE TABLE runners_up (
  id INT,
  cents INT,
  PRIMARY KEY (id) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka',
  'topic' = 'runners_up',
  'properties.bootstrap.servers' = 'localhost:9092',
  'key.format' = 'json',
  'value.format' = 'json'
);

CREATE TABLE second_dearest (
  shop STRING,
  id INT,
  PRIMARY KEY (shop) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka',
  'topic' = 'second_dearest',
  'properties.bootstrap.servers' = 'localhost:9092',
  'key.format' = 'json',
  'value.format' = 'json'
);

CREATE TABLE numbered (
  id INT,
  buyers BIGINT,
  previous INT
) WITH (
  'connector' = 'kafka',
  'topic' = 'numbered',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE tag_places (
  id INT,
  tag STRING,
  place INT
) WITH (
  'connector' = 'kafka',
  'topic' = 'tag_places',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE busiest_shops (
  window_end TIMESTAMP(3),
  most BIGINT
) WITH (
  'connector' = 'kafka',
  'topic' = 'busiest_shops',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE first_and_last (
  shop STRING,
  first_id INT,
  last_id INT,
  PRIMARY KEY (shop) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka',
  'topic' = 'first_and_last',
  'properties.bootstrap.servers' = 'localhost:9092',
  'key.format' = 'json',
  'value.format' = 'json'
);

CREATE TABLE after_opening (
  window_start TIMESTAMP(3),
  cents INT
) WITH (
  'connector' = 'kafka',
  'topic' = 'after_opening',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

EXECUTE STATEMENT SET
BEGIN

INSERT INTO joined_using
SELECT shop, id, owner FROM orders JOIN shops USING (shop);

INSERT INTO narrowed_outer
SELECT id, owner FROM orders o LEFT JOIN shops s ON o.shop = s.shop WHERE s.owner > 1;

INSERT INTO unmatched
SELECT id FROM orders o LEFT JOIN shops s ON o.shop = s.shop AND o.cents > 500 WHERE s.shop IS NULL;

INSERT INTO nulls_match
SELECT id, owner FROM orders o JOIN shops s ON o.shop IS NOT DISTINCT FROM s.shop;

INSERT INTO computed_keys
SELECT o.id, s.shop FROM orders o, shops s WHERE CAST(o.buyer AS BIGINT) = s.owner + 1 AND o.id > s.owner;

INSERT INTO not_in_owners
SELECT id FROM orders WHERE buyer NOT IN (SELECT owner FROM shops WHERE owner IS NOT NULL);

INSERT INTO outdone
SELECT id FROM orders o WHERE EXISTS (SELECT 1 FROM orders p WHERE p.shop = o.shop AND p.cents > o.cents + 500);

INSERT INTO dearest
SELECT id, cents FROM orders o WHERE cents = (SELECT MAX(cents) FROM orders p WHERE p.shop = o.shop);

INSERT INTO order_counts
SELECT shop, (SELECT COUNT(*) FROM orders o WHERE o.shop = s.shop) FROM shops s WHERE shop IS NOT NULL;

INSERT INTO in_either
SELECT COALESCE(shop, '?') FROM (SELECT shop FROM orders UNION SELECT shop FROM shops);

INSERT INTO in_both
SELECT COALESCE(shop, '?') FROM (SELECT shop FROM orders INTERSECT SELECT shop FROM shops);

INSERT INTO in_one
SELECT COALESCE(shop, '?') FROM (SELECT shop FROM orders EXCEPT SELECT shop FROM shops);

INSERT INTO runners_up
SELECT id, cents FROM orders ORDER BY cents DESC LIMIT 3 OFFSET 2;

INSERT INTO second_dearest
SELECT shop, id FROM orders WHERE shop IS NOT NULL QUALIFY ROW_NUMBER() OVER (PARTITION BY shop ORDER BY cents DESC) = 2;

INSERT INTO numbered
SELECT id, COUNT(DISTINCT buyer) OVER (PARTITION BY shop ORDER BY ts), LAG(cents, 2, 0) OVER (PARTITION BY shop ORDER BY ts) FROM orders;

INSERT INTO tag_places
SELECT id, tag, place FROM orders CROSS JOIN UNNEST(tags) WITH ORDINALITY AS t (tag, place) WHERE tag <> 'z';

INSERT INTO busiest_shops
SELECT window_end, MAX(n)
FROM (
  SELECT window_start, window_end, COUNT(*) AS n
  FROM HOP(TABLE orders, DESCRIPTOR(ts), INTERVAL '5' MINUTE, INTERVAL '10' MINUTE)
  GROUP BY shop, window_start, window_end
)
GROUP BY window_start, window_end;

INSERT INTO first_and_last
SELECT shop, FIRST_VALUE(id), LAST_VALUE(id) FROM orders WHERE shop IS NOT NULL GROUP BY shop;

INSERT INTO after_opening
WITH early AS (
  SELECT o.ts, o.cents FROM orders o, shops s
  WHERE o.shop = s.shop AND s.ts BETWEEN o.ts - INTERVAL '10' MINUTE AND o.ts
)
SELECT window_start, SUM(cents)
FROM TUMBLE(TABLE early, DESCRIPTOR(ts), INTERVAL '5' MINUTE)
GROUP BY window_start, window_end;

END;

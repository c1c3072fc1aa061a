-- The mean price of each seller's last ten sales. The benchmark's form has OVER on an updating result, which neither
-- Flink nor Skidway runs; this one keeps the latest mean with a Top-N.
CREATE TABLE nexmark_q6 (
  seller BIGINT,
  avg_price BIGINT,
  PRIMARY KEY (seller) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka',
  'topic' = 'nexmark_q6',
  'properties.bootstrap.servers' = 'localhost:9092',
  'key.format' = 'json',
  'value.format' = 'json'
);

INSERT INTO nexmark_q6
WITH winning AS (
  SELECT A.id, A.seller, A.category, B.bidder, B.price, B.`dateTime`,
         ROW_NUMBER() OVER (PARTITION BY A.id ORDER BY B.price DESC, B.`dateTime`) AS place
  FROM auction A, bid B
  WHERE A.id = B.auction AND B.`dateTime` BETWEEN A.`dateTime` AND A.expires
)
SELECT seller, AVG(price)
FROM (
  SELECT seller, price, ROW_NUMBER() OVER (PARTITION BY seller ORDER BY `dateTime` DESC) AS age
  FROM winning WHERE place = 1
)
WHERE age <= 10
GROUP BY seller;

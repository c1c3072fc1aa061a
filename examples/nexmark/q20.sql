-- The bids in category 10, each with its auction.
CREATE TABLE nexmark_q20 (
  auction BIGINT,
  bidder BIGINT,
  price BIGINT,
  channel STRING,
  bid_dateTime TIMESTAMP(3),
  itemName STRING,
  reserve BIGINT,
  auction_dateTime TIMESTAMP(3),
  expires TIMESTAMP(3),
  seller BIGINT
) WITH (
  'connector' = 'kafka',
  'topic' = 'nexmark_q20',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

INSERT INTO nexmark_q20
SELECT auction, bidder, price, channel, B.`dateTime`, itemName, reserve, CAST(A.`dateTime` AS TIMESTAMP(3)), expires, seller
FROM bid AS B INNER JOIN auction AS A ON B.auction = A.id
WHERE A.category = 10;

-- Reading a list of topics, and choosing the output topic row by row.
CREATE TABLE western_sales (
  sale    STRING,
  cents   INT,
  `topic` STRING METADATA VIRTUAL
) WITH (
  'connector' = 'kafka',
  'topic' = 'sales_eu;sales_us',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'format' = 'json'
);

CREATE TABLE all_sales (
  sale    STRING,
  cents   INT,
  `topic` STRING METADATA VIRTUAL
) WITH (
  'connector' = 'kafka',
  'topic-pattern' = 'sales_[a-z]+',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'format' = 'json'
);

CREATE TABLE routed (
  target    STRING METADATA FROM 'topic',
  sale      STRING,
  came_from STRING
) WITH (
  'connector' = 'kafka',
  'topic' = 'large;small',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

EXECUTE STATEMENT SET
BEGIN

INSERT INTO routed
SELECT CASE WHEN cents >= 220 THEN 'large' ELSE 'small' END, sale, `topic` FROM western_sales;

END;

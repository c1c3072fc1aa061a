-- Casts between numbers, text and times; names that differ only in case; the precision of a bare TIMESTAMP.
CREATE TABLE samples (
  id     INT,
  n      BIGINT,
  x      DOUBLE,
  price  DECIMAL(6, 2),
  word   STRING,
  userId STRING,
  userid STRING,
  moment TIMESTAMP
) WITH (
  'connector' = 'kafka',
  'topic' = 'samples',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'format' = 'json'
);

CREATE TABLE narrowed (
  id              INT,
  tiny            TINYINT,
  small           SMALLINT,
  regular         INT,
  from_double     INT,
  big_from_double BIGINT,
  from_decimal    INT,
  truth           BOOLEAN,
  single          FLOAT
) WITH (
  'connector' = 'kafka',
  'topic' = 'narrowed',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE parsed (
  word       STRING,
  as_int     INT,
  as_double  DOUBLE,
  as_decimal DECIMAL(6, 1),
  as_boolean BOOLEAN
) WITH (
  'connector' = 'kafka',
  'topic' = 'parsed',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE parsed_times (
  word         STRING,
  as_date      DATE,
  as_timestamp TIMESTAMP(3)
) WITH (
  'connector' = 'kafka',
  'topic' = 'parsed_times',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE printed (
  userId      STRING,
  userid      STRING,
  x_text      STRING,
  price_text  STRING,
  truth_text  STRING,
  moment      TIMESTAMP(6),
  moment_text STRING,
  millis_text STRING
) WITH (
  'connector' = 'kafka',
  'topic' = 'printed',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

EXECUTE STATEMENT SET
BEGIN

INSERT INTO narrowed
SELECT id, CAST(n AS TINYINT) AS tiny, CAST(n AS SMALLINT) AS small, CAST(n AS INT) AS regular, CAST(x AS INT) AS from_double,
       CAST(x AS BIGINT) AS big_from_double, CAST(price AS INT) AS from_decimal, CAST(n AS BOOLEAN) AS truth,
       CAST(price AS FLOAT) AS single
FROM samples;

INSERT INTO parsed
SELECT word, TRY_CAST(word AS INT) AS as_int, TRY_CAST(word AS DOUBLE) AS as_double, TRY_CAST(word AS DECIMAL(6, 1)) AS as_decimal,
       TRY_CAST(word AS BOOLEAN) AS as_boolean
FROM samples;

INSERT INTO parsed_times
SELECT word, TRY_CAST(word AS DATE) AS as_date, TRY_CAST(word AS TIMESTAMP(3)) AS as_timestamp
FROM samples
WHERE id IN (4, 6, 9);

INSERT INTO printed
SELECT userId, userid, CAST(x AS STRING) AS x_text, CAST(price AS STRING) AS price_text, CAST(n > 1 AS STRING) AS truth_text,
       moment, CAST(moment AS STRING) AS moment_text, CAST(CAST(moment AS TIMESTAMP(3)) AS STRING) AS millis_text
FROM samples;

END;

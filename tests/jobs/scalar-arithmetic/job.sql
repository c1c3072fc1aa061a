-- Flink's typing of numbers: integers truncate and wrap, and a literal with a point is a DECIMAL.
CREATE TABLE numbers (
  id    INT,
  a     INT,
  b     INT,
  big   BIGINT,
  price DECIMAL(10, 2),
  rate  DECIMAL(6, 3),
  x     DOUBLE
) WITH (
  'connector' = 'kafka',
  'topic' = 'numbers',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'format' = 'json'
);

CREATE TABLE samples (
  grp   STRING,
  n     INT,
  price DECIMAL(10, 2)
) WITH (
  'connector' = 'kafka',
  'topic' = 'samples',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'format' = 'json'
);

CREATE TABLE integers (
  id            INT,
  quotient      INT,
  remainder     INT,
  mod_three     INT,
  successor     INT,
  difference    INT,
  squared       INT,
  big_successor BIGINT,
  widened       BIGINT,
  negated       INT,
  magnitude     INT,
  direction     INT,
  larger        INT,
  smaller       INT,
  tens          INT
) WITH (
  'connector' = 'kafka',
  'topic' = 'integers',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE decimals (
  id           INT,
  scaled       DECIMAL(15, 3),
  total        DECIMAL(12, 3),
  product      DECIMAL(17, 5),
  ratio        DECIMAL(20, 9),
  third        DECIMAL(21, 13),
  int_third    DECIMAL(17, 6),
  ratio_text   STRING,
  product_text STRING,
  rounded      DECIMAL(10, 1),
  truncated    DECIMAL(10, 1),
  below        DECIMAL(10, 0),
  above        DECIMAL(10, 0),
  wide_ratio   DECIMAL(38, 27),
  narrowed     DECIMAL(4, 1)
) WITH (
  'connector' = 'kafka',
  'topic' = 'decimals',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE doubles (
  id          INT,
  two_places  DOUBLE,
  whole       DOUBLE,
  below       DOUBLE,
  mixed       DOUBLE,
  natural_log DOUBLE,
  log_ten     DOUBLE,
  log_two     DOUBLE,
  squared     DOUBLE,
  root        DOUBLE,
  growth      DOUBLE
) WITH (
  'connector' = 'kafka',
  'topic' = 'doubles',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE constants (
  quotient    INT,
  remainder   INT,
  exact_sum   BOOLEAN,
  third       DECIMAL(14, 13),
  natural_log DOUBLE,
  wrapped     INT,
  rounded     DECIMAL(2, 0),
  larger      INT
) WITH (
  'connector' = 'kafka',
  'topic' = 'constants',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

EXECUTE STATEMENT SET
BEGIN

INSERT INTO integers
SELECT id, a / b AS quotient, a % b AS remainder, MOD(a, 3) AS mod_three, a + 1 AS successor, a - b AS difference,
       a * a AS squared, big + 1 AS big_successor, a + big AS widened, -a AS negated, ABS(a) AS magnitude, SIGN(a) AS direction,
       GREATEST(a, b) AS larger, LEAST(a, b, 0) AS smaller, ROUND(b * 25, -1) AS tens
FROM numbers;

INSERT INTO decimals
SELECT id, a * 0.908 AS scaled, price + rate AS total, price * rate AS product, price / rate AS ratio, price / 3 AS third,
       a / 3.0 AS int_third, CAST(price / rate AS STRING) AS ratio_text, CAST(price * rate AS STRING) AS product_text,
       ROUND(price, 1) AS rounded, TRUNCATE(price, 1) AS truncated, FLOOR(price) AS below, CEIL(price) AS above,
       CAST(price AS DECIMAL(38, 30)) / rate AS wide_ratio, CAST(price AS DECIMAL(4, 1)) AS narrowed
FROM numbers;

INSERT INTO doubles
SELECT id, ROUND(x, 2) AS two_places, ROUND(x) AS whole, FLOOR(x) AS below, x * price AS mixed, LOG(ABS(x)) AS natural_log,
       LOG10(ABS(x)) AS log_ten, LOG(2, ABS(x)) AS log_two, POWER(b, 2) AS squared, SQRT(ABS(x)) AS root, EXP(b) AS growth
FROM numbers;

-- The same rules hold where the planner works out the value.
INSERT INTO constants
SELECT 7 / 2 AS quotient, -7 % 2 AS remainder, 0.1 + 0.2 = 0.3 AS exact_sum, 1.00 / 3 AS third, LOG(100) AS natural_log,
       2147483647 + id AS wrapped, ROUND(2.5) AS rounded, GREATEST(1, CAST(NULL AS INT)) AS larger
FROM numbers
WHERE id = 1;

END;

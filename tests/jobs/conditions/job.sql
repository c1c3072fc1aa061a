-- Conditional functions and three-valued logic.
CREATE TABLE people (
  id    INT,
  name  STRING,
  email STRING,
  url   STRING,
  score INT
) WITH (
  'connector' = 'kafka',
  'topic' = 'people',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'format' = 'json'
);

CREATE TABLE conditions (
  id            INT,
  grade         STRING,
  remark        STRING,
  shown         STRING,
  kept          INT,
  score_or_zero INT,
  not_zero      BOOLEAN,
  either        BOOLEAN,
  together      BOOLEAN,
  not_passed    BOOLEAN,
  extreme       BOOLEAN,
  listed        BOOLEAN
) WITH (
  'connector' = 'kafka',
  'topic' = 'conditions',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

EXECUTE STATEMENT SET
BEGIN

INSERT INTO conditions
SELECT id, CASE WHEN score >= 90 THEN 'top' WHEN score >= 60 THEN 'passing' ELSE 'low' END AS grade,
       CASE score WHEN 0 THEN 'absent' WHEN 75 THEN 'exactly' END AS remark, COALESCE(NULLIF(name, ''), email, 'unknown') AS shown,
       IF(score > 60, score, -1) AS kept, IFNULL(score, 0) AS score_or_zero, score IS DISTINCT FROM 0 AS not_zero,
       score > 60 OR id = 4 AS either, score > 60 AND id = 1 AS together, (score > 60) IS NOT TRUE AS not_passed,
       score NOT BETWEEN 50 AND 80 AS extreme, score IN (0, 91) AS listed
FROM people;

END;

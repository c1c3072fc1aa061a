-- Format options and nested values, written byte for byte, and an upsert table with a prefixed CSV key.
CREATE TABLE things (
  id INT,
  label STRING,
  price DECIMAL(9, 2),
  ratio FLOAT,
  blob_of BYTES,
  opens TIME(0),
  seen TIMESTAMP(3),
  tags ARRAY<STRING>,
  spot ROW<x INT, y STRING>,
  counts MAP<STRING, INT>
) WITH (
  'connector' = 'kafka',
  'topic' = 'things',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'format' = 'json',
  'json.ignore-parse-errors' = 'true'
);

CREATE TABLE plain_csv (
  id INT,
  label STRING,
  price DECIMAL(9, 2),
  ratio FLOAT,
  blob_of BYTES,
  opens TIME(0),
  seen TIMESTAMP(3),
  tags ARRAY<STRING>,
  spot ROW<x INT, y STRING>
) WITH (
  'connector' = 'kafka',
  'topic' = 'plain_csv',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'csv'
);

CREATE TABLE piped_csv (
  id INT,
  label STRING,
  price DECIMAL(9, 2),
  ratio FLOAT,
  blob_of BYTES,
  opens TIME(0),
  seen TIMESTAMP(3),
  tags ARRAY<STRING>,
  spot ROW<x INT, y STRING>
) WITH (
  'connector' = 'kafka',
  'topic' = 'piped_csv',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'csv',
  'csv.field-delimiter' = '|',
  'csv.null-literal' = 'n/a',
  'csv.escape-character' = '\',
  'csv.array-element-delimiter' = ':',
  'csv.write-bigdecimal-in-scientific-notation' = 'true'
);

CREATE TABLE tabbed_csv (
  id INT,
  label STRING,
  price DECIMAL(9, 2),
  ratio FLOAT,
  blob_of BYTES,
  opens TIME(0),
  seen TIMESTAMP(3),
  tags ARRAY<STRING>,
  spot ROW<x INT, y STRING>
) WITH (
  'connector' = 'kafka',
  'topic' = 'tabbed_csv',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'csv',
  'csv.field-delimiter' = '\t',
  'csv.disable-quote-character' = 'true'
);

CREATE TABLE terse_json (
  id INT,
  spot ROW<x INT, y STRING>,
  tags ARRAY<STRING>,
  counts MAP<STRING, INT>,
  by_label MAP<STRING, INT>
) WITH (
  'connector' = 'kafka',
  'topic' = 'terse_json',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json',
  'json.encode.ignore-null-fields' = 'true',
  'json.map-null-key.mode' = 'LITERAL',
  'json.map-null-key.literal' = 'none'
);

CREATE TABLE strict_avro (
  id INT,
  ratio FLOAT,
  blob_of BYTES,
  opens TIME(0),
  spot ROW<x INT, y STRING>,
  counts MAP<STRING, INT>,
  fixed_of ARRAY<INT NOT NULL> NOT NULL
) WITH (
  'connector' = 'kafka',
  'topic' = 'strict_avro',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'avro'
);

CREATE TABLE lines (
  id INT,
  label STRING,
  tags ARRAY<INT>,
  spot ROW<x INT, y STRING>
) WITH (
  'connector' = 'kafka',
  'topic' = 'lines',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'format' = 'csv',
  'csv.ignore-parse-errors' = 'true',
  'csv.escape-character' = '\',
  'csv.allow-comments' = 'true'
);

CREATE TABLE lines_json (
  id INT,
  label STRING,
  tags ARRAY<INT>,
  spot ROW<x INT, y STRING>
) WITH (
  'connector' = 'kafka',
  'topic' = 'lines_json',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE texts (
  body STRING
) WITH (
  'connector' = 'kafka',
  'topic' = 'texts',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'format' = 'raw',
  'raw.charset' = 'ISO-8859-1'
);

CREATE TABLE texts_json (
  body STRING
) WITH (
  'connector' = 'kafka',
  'topic' = 'texts_json',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

CREATE TABLE stock (
  k_shelf INT,
  k_item STRING,
  amount INT,
  PRIMARY KEY (k_item, k_shelf) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka',
  'topic' = 'stock',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.bounded.mode' = 'latest-offset',
  'key.format' = 'csv',
  'key.fields-prefix' = 'k_',
  'value.format' = 'json',
  'value.fields-include' = 'EXCEPT_KEY'
);

CREATE TABLE stock_copy (
  shelf INT,
  item STRING,
  amount INT,
  PRIMARY KEY (item, shelf) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka',
  'topic' = 'stock_copy',
  'properties.bootstrap.servers' = 'localhost:9092',
  'key.format' = 'avro',
  'value.format' = 'csv'
);

EXECUTE STATEMENT SET
BEGIN

INSERT INTO plain_csv
SELECT id, label, price, ratio, blob_of, opens, seen, tags, spot FROM things;

INSERT INTO piped_csv
SELECT id, label, price, ratio, blob_of, opens, seen, tags, spot FROM things;

INSERT INTO tabbed_csv
SELECT id, label, price, ratio, blob_of, opens, seen, tags, spot FROM things;

INSERT INTO terse_json
SELECT id, spot, tags, counts, MAP[label, id] FROM things;

INSERT INTO strict_avro
SELECT id, ratio, blob_of, opens, spot, counts, ARRAY[1, -70] FROM things;

INSERT INTO lines_json
SELECT * FROM lines;

INSERT INTO texts_json
SELECT * FROM texts;

INSERT INTO stock_copy
SELECT * FROM stock;

END;

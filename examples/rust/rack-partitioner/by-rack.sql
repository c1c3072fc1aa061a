-- Writes each reading to a partition that is led in the rack which its meter's name begins with.
CREATE FUNCTION by_rack AS 'by_rack' LANGUAGE WASM
  USING MODULE '../../../target/wasm32-unknown-unknown/release/rack_partitioner.wasm';

CREATE TABLE meters (meter STRING, reading STRING) WITH (
  'connector' = 'kafka', 'topic' = 'meters',
  'key.format' = 'raw', 'key.fields' = 'meter', 'value.format' = 'raw', 'value.fields-include' = 'EXCEPT_KEY'
);
CREATE TABLE routed WITH ('topic' = 'meters_routed', 'sink.partitioner' = 'by_rack') LIKE meters;

INSERT INTO routed SELECT * FROM meters;

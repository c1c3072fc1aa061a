-- Masks the card numbers that are valid, and drops the rest. A module's path is relative to this file.
CREATE FUNCTION is_card_number AS 'is_card_number' LANGUAGE WASM
  USING MODULE '../../../target/wasm32-unknown-unknown/release/sql_function.wasm';
CREATE FUNCTION mask AS 'mask' LANGUAGE WASM
  USING MODULE '../../../target/wasm32-unknown-unknown/release/sql_function.wasm';

CREATE TABLE cards (number STRING, shown INT) WITH ('connector' = 'kafka', 'topic' = 'cards', 'format' = 'json');
CREATE TABLE masked (number STRING) WITH ('connector' = 'kafka', 'topic' = 'masked_cards', 'format' = 'json');

INSERT INTO masked SELECT mask(number, shown) FROM cards WHERE is_card_number(number);

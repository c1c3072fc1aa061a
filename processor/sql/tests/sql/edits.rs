//! Which state an edited script goes on from.

use skidway_plan::{JobPlan, State, Succession};
use skidway_sql::{compile, compile_keeping};

const TABLES: &str = "
CREATE TABLE orders (id INT, shop STRING, price INT, units INT, note STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
  WITH ('connector' = 'kafka', 'topic' = 'orders', 'format' = 'json');
CREATE TABLE refunds (id INT, shop STRING, price INT, ts TIMESTAMP_LTZ(3), WATERMARK FOR ts AS ts)
  WITH ('connector' = 'kafka', 'topic' = 'refunds', 'format' = 'json');
CREATE TABLE shops (shop STRING, city STRING, staff INT, PRIMARY KEY (shop) NOT ENFORCED)
  WITH ('connector' = 'upsert-kafka', 'topic' = 'shops', 'key.format' = 'json', 'value.format' = 'json');
CREATE TABLE o (a STRING, b BIGINT) WITH ('connector' = 'blackhole');
";
const BY_SHOP: &str = "SELECT shop, SUM(price) FROM orders WHERE units > 1 GROUP BY shop";
const JOINED: &str = "SELECT x.note, y.price FROM orders x JOIN refunds y ON x.id = y.id AND x.units > y.price";
const BY_CITY: &str = "SELECT city, SUM(staff) FROM shops WHERE staff > 1 GROUP BY city";
const TOP: &str = "SELECT note, units FROM \
    (SELECT *, ROW_NUMBER() OVER (PARTITION BY shop ORDER BY price + 1) AS place FROM orders) WHERE place <= 3";
const HOURLY: &str = "SELECT shop, COUNT(*) FROM TUMBLE(TABLE refunds, DESCRIPTOR(ts), INTERVAL '1' HOUR) \
    GROUP BY shop, window_start, window_end";

fn script(query: &str) -> String {
    format!("{TABLES} INSERT INTO o {query}")
}

fn succession(old: &JobPlan, new: &JobPlan) -> Succession {
    Succession::between(&old.states(&[]), &new.states(&[])).unwrap()
}

/// The first words of the labels of what is dropped when `from` is replaced by `to`.
#[track_caller]
fn dropped(query: &str, from: &str, to: &str) -> Vec<String> {
    let before = script(query);
    assert!(before.contains(from), "{from} is not in the script");
    let old = compile(&before).unwrap();
    let new = compile_keeping(&before.replace(from, to), &old.stored_columns).unwrap();
    let kind = |state: &State| state.note.label.split(' ').nth(1).unwrap().to_owned();
    succession(&old, &new).dropped.iter().map(kind).collect()
}

#[test]
fn a_changed_filter_or_projection_keeps_the_state() {
    for (query, from, to) in [
        (BY_SHOP, "units > 1", "note LIKE 'a%'"),
        (BY_SHOP, "SELECT shop, SUM(price)", "SELECT UPPER(shop), SUM(price) * 2"),
        (BY_SHOP, "SUM(price)", "SUM(price * 2)"),
        (BY_SHOP, "GROUP BY shop", "GROUP BY shop HAVING SUM(price) > 9"),
        (BY_SHOP, "ts AS ts", "ts AS ts - INTERVAL '1' SECOND"),
        (BY_SHOP, "orders (id INT,", "orders (extra STRING, id INT,"),
        (BY_CITY, "SELECT city,", "SELECT LOWER(city),"),
        (JOINED, "x.units > y.price", "x.units < y.price"),
        (JOINED, "FROM orders x", "FROM (SELECT * FROM orders WHERE shop <> 'a') x"),
        (JOINED, "SELECT x.note", "SELECT UPPER(x.note)"),
        (TOP, "FROM orders)", "FROM orders WHERE id > 5)"),
        (HOURLY, "CREATE TABLE o ", "SET 'skidway.dead-letter-topic' = 'd'; CREATE TABLE o "),
    ] {
        assert_eq!(dropped(query, from, to), [""; 0], "{from} to {to}");
    }
}

#[test]
fn rows_keep_their_layout_when_fewer_of_their_columns_are_read() {
    let shops = "SELECT city, staff FROM shops";
    for (query, from, to) in
        [(JOINED, "x.note,", "'x',"), (TOP, "note, units FROM", "note, 1 FROM"), (shops, "city, staff F", "city, 1 F")]
    {
        assert_eq!(dropped(query, from, to), [""; 0], "{from} to {to}");
        let [old, pruned] = [script(query), script(query).replace(from, to)].map(|text| compile(&text).unwrap());
        assert_eq!(succession(&old, &pruned).dropped.len(), 1, "{from} to {to}");
    }
}

#[test]
fn state_whose_layout_or_meaning_has_changed_is_dropped() {
    let of_join = "SELECT x.shop, SUM(x.price) FROM orders x JOIN refunds y ON x.id = y.id AND x.price > y.price \
                   GROUP BY x.shop";
    let of_cases = "SELECT 'a', SUM(IF(units = 1, 1, 0)) - SUM(IF(units = 2, 1, 0)) FROM orders";
    let swapped = "SUM(IF(units = 2, 1, 0)) - SUM(IF(units = 1, 1, 0))";
    let outer = "SELECT x.note, y.price FROM orders x LEFT JOIN refunds y ON x.id = y.id AND x.units > y.price";
    for (query, from, to, kind) in [
        (BY_SHOP, "SUM(price)", "MAX(price)", "aggregate"),
        (BY_SHOP, "SUM(price)", "SUM(units)", "aggregate"),
        (BY_SHOP, "SUM(price)", "SUM(DISTINCT price)", "aggregate"),
        (BY_SHOP, "price INT, units", "price BIGINT, units", "aggregate"),
        ("SELECT 'a', COUNT(*) FROM orders GROUP BY id % 10", "% 10", "% 20", "aggregate"),
        (of_join, "SUM(x.price)", "SUM(y.price)", "aggregate"),
        (of_cases, "SUM(IF(units = 1, 1, 0)) - SUM(IF(units = 2, 1, 0))", swapped, "aggregate"),
        (HOURLY, "'1' HOUR", "'2' HOUR", "window"),
        (HOURLY, "CREATE TABLE o ", "SET 'table.local-time-zone' = 'Asia/Kolkata'; CREATE TABLE o ", "window"),
        (HOURLY, "CREATE TABLE o ", "SET 'skidway.allowed-lateness' = '1 s'; CREATE TABLE o ", "window"),
        (JOINED, "SELECT x.note", "SELECT x.shop", "join"),
        (JOINED, "x.id = y.id", "x.id + 1 = y.id", "join"),
        (JOINED, "x.id = y.id", "x.id IS NOT DISTINCT FROM y.id", "join"),
        (outer, "x.units > y.price", "x.units < y.price", "join"),
        (TOP, "price + 1", "price * -1", "ranking"),
        (TOP, "<= 3", "<= 4", "ranking"),
        (TOP, "note, units FROM", "note, id FROM", "ranking"),
        (BY_SHOP, "'topic' = 'orders'", "'topic' = 'others'", "positions"),
    ] {
        assert_eq!(dropped(query, from, to), [kind], "{from} to {to}");
    }
}

#[test]
fn state_that_takes_retractions_goes_with_the_state_that_makes_them() {
    assert_eq!(dropped(BY_CITY, "staff > 1", "staff > 2"), ["latest", "aggregate"]);
    assert_eq!(dropped(BY_CITY, "SUM(staff)", "SUM(staff * 2)"), ["latest", "aggregate"]);
    let nested = "SELECT 'a', SUM(total) FROM (SELECT SUM(price) AS total FROM orders WHERE units > 1 GROUP BY shop)";
    assert_eq!(dropped(nested, "units > 1", "units > 2"), [""; 0]);
    assert_eq!(dropped(nested, "GROUP BY shop", "GROUP BY id"), ["aggregate", "aggregate"]);
}

#[test]
fn an_aggregate_never_inherits_the_state_of_its_twin() {
    let [few, many] = ["< 5", "> 5"].map(|size| BY_SHOP.replace("> 1", size));
    let both = format!("{few} UNION ALL {many}");
    assert_eq!(dropped(&both, "< 5", "< 4"), [""; 0]);
    assert_eq!(dropped(&both, &both, &few), ["aggregate"]);
    assert_eq!(dropped(&both, &both, &many), ["aggregate", "aggregate"]);
    assert_eq!(dropped(&both, &both, &format!("{many} UNION ALL {few}")), ["aggregate", "aggregate"]);
}

#[test]
fn saved_positions_cannot_be_given_another_end() {
    let bounded = script(BY_SHOP).replace("'orders',", "'orders', 'scan.bounded.mode' = 'latest-offset',");
    let [old, new] = [script(BY_SHOP), bounded].map(|text| compile(&text).unwrap().states(&[]));
    let refusal = Succession::between(&old, &new).unwrap_err().to_string();
    assert!(refusal.contains("table `orders` in topic orders"), "{refusal}");
}

/// Saved state is found by these numbers, so a change to them loses it.
#[test]
fn the_ids_of_each_kind_of_state_are_the_same_in_every_version() {
    let over = "SELECT shop, SUM(price) OVER (PARTITION BY UPPER(shop) ORDER BY ts) FROM orders";
    let ids = [BY_SHOP, JOINED, BY_CITY, TOP, HOURLY, over].map(|query| {
        let states = compile(&script(query)).unwrap().states(&[]);
        states.last().unwrap().name.operator.to_string()
    });
    assert_eq!(
        ids,
        [
            "286b805e466b0fe2",
            "d45011e4e6e3eee2",
            "1103c032f8596c65",
            "c6c88c9e1a2a6426",
            "51a4839e02ef4248",
            "7e0b3a061f23690f"
        ]
    );
}

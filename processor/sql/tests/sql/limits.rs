//! Huge, deep and mangled scripts get an error: never a stack overflow, a panic or an endless wait.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch};
use skidway_sql::compile;

use crate::{run, table};

fn script(statements: &str) -> String {
    table("t", "n INT") + &table("o", "n INT") + statements
}

#[track_caller]
fn assert_too_much(statements: &str, wanted: &str) {
    let error = compile(&script(statements)).map(|_| ()).unwrap_err();
    assert!(error.line > 0 && error.message.contains(wanted), "{:.300}", error.to_string());
}

fn selecting(value: &str) -> String {
    format!("INSERT INTO o SELECT {value} FROM t")
}

fn nested(open: &str, inner: &str, close: &str, depth: usize) -> String {
    format!("{}{inner}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn deep_nesting_is_refused() {
    for (open, close) in
        [("(", ")"), ("ABS(", ")"), ("CAST(", " AS INT)"), ("- ", ""), ("CASE WHEN TRUE THEN ", " END"), ("", " + n")]
    {
        assert_too_much(&selecting(&nested(open, "n", close, 10_000)), "too deeply");
    }
    assert_too_much(
        &format!("INSERT INTO o {}", nested("SELECT * FROM (", "SELECT * FROM t", ")", 10_000)),
        "too deeply",
    );
    assert_too_much(&format!("INSERT INTO o SELECT * FROM {}", nested("(", "t", ")", 10_000)), "too deeply");
}

#[test]
fn the_longest_chain_is_refused_even_inside_syntax_that_is_not_understood() {
    let chain = nested("", "n", "+n", 49_000);
    assert_too_much(&selecting(&format!("({chain}) ILIKE 'x'")), "ILIKE");
    assert_too_much(&format!("INSERT INTO o VALUES ({chain})"), "too long");
    assert_too_much(&selecting(&format!("INTERVAL ({chain}) DAY")), "interval");
}

#[test]
fn deep_types_and_long_chains_of_any_kind_never_overflow_the_stack() {
    for (open, close) in [("ARRAY<", " >"), ("ROW<a ", " >"), ("MAP<INT, ", " >"), ("", " ARRAY")] {
        let deep = nested(open, "INT", close, 10_000);
        for statements in [table("d", &format!("a {deep}")), selecting(&format!("CAST(NULL AS {deep})"))] {
            assert!(compile(&script(&statements)).is_err_and(|error| error.line > 0), "{open}{close}");
        }
    }
    assert_too_much(&selecting(&nested("ARRAY[", "n", "]", 10_000)), "too deeply");
    for link in [" AND n > 0", " OR n > 0"] {
        assert!(compile(&script(&(selecting("n") + " WHERE n > 0" + &link.repeat(20_000)))).is_ok());
    }
    for (first, link) in [("n", " IS NULL"), ("'a'", " || 'a'"), ("ARRAY[n]", "[1]"), ("n", ".n"), ("n", "::INT")] {
        assert!(compile(&script(&selecting(&nested("", first, link, 30_000)))).is_err(), "{link}");
    }
    for link in [" UNION SELECT n FROM t", " EXCEPT SELECT n FROM t", " CROSS JOIN t"] {
        assert!(compile(&script(&(selecting("1") + &link.repeat(15_000)))).is_err(), "{link}");
    }
    let views = (0..9_000).map(|level| format!("CREATE VIEW v{} AS SELECT DISTINCT n FROM v{level};", level + 1));
    let views: String = views.collect();
    assert_too_much(
        &format!("CREATE VIEW v0 AS SELECT * FROM t; {views} INSERT INTO o SELECT n FROM v9000"),
        "more than",
    );
}

#[test]
fn a_huge_script_is_refused() {
    assert_too_much(&" ".repeat(1 << 20), "the limit is 1048576");
    assert_too_much(&";".repeat(100_000), "more than 100000");
    assert_too_much(&(selecting("n") + &" UNION ALL SELECT n FROM t".repeat(2_000)), "more than 1000 operators");
}

#[test]
fn a_short_script_that_doubles_at_each_step_is_refused() {
    let views = |query: &str| {
        let view =
            |level: usize| format!("CREATE VIEW v{} AS {};", level + 1, query.replace('@', &format!("v{level}")));
        format!(
            "CREATE VIEW v0 AS SELECT * FROM t; {} INSERT INTO o SELECT 1 FROM v64",
            (0..64).map(view).collect::<String>()
        )
    };
    assert_too_much(&views("SELECT * FROM @ UNION ALL SELECT * FROM @"), "more than 1000 operators");
    assert_too_much(&views("SELECT *, * FROM @"), "at most 4096 columns");
    assert_too_much(&selecting(&nested("NULLIF(", "n", ", 0)", 40)), "expands to more than");
    assert!(compile(&script(&views("SELECT n + n AS n FROM @"))).is_ok());
}

#[test]
fn long_lists_and_the_deepest_expression_run_on_an_ordinary_stack() {
    let input = RecordBatch::try_from_iter([("n", Arc::new(Int32Array::from(vec![1, 4_999])) as ArrayRef)]).unwrap();
    let list: Vec<_> = (2..5_000).map(|number| number.to_string()).collect();
    for (value, expected) in [
        (nested("", "n", " + n", 199), [200, 999_800]),
        ("IF(CONCAT(REPEAT('[', n), REPEAT(']', n)) IS JSON, 1, 0)".into(), [1, 0]),
        (format!("IF(n IN ({}), 1, 0)", list.join(", ")), [0, 1]),
        (format!("IF(n = {}, 1, 0)", list.join(" OR n = ")), [0, 1]),
    ] {
        let output = run(&compile(&script(&selecting(&value))).unwrap(), &input).unwrap();
        assert_eq!(&**output.column(0), &Int32Array::from(expected.to_vec()));
    }
}

#[test]
fn a_script_with_any_word_dropped_doubled_or_cut_short_gets_a_placed_answer() {
    let whole = "SET 'table.local-time-zone' = 'UTC' ; CREATE TABLE t ( n INT NOT NULL , p DECIMAL \
    ( 5 , 2 ) , r ROW < a INT > , \
        ts TIMESTAMP_LTZ ( 3 ) METADATA FROM 'timestamp' , c AS TRIM ( BOTH 'x' FROM CAST ( n AS CHAR ( 2 ) ) ) , \
        WATERMARK FOR ts AS ts - INTERVAL '1:30' MINUTE TO SECOND ) WITH ( 'connector' = 'kafka' , \
        'topic' = 't' , 'format' = 'json' ) ; \
        CREATE TABLE o ( c STRING , p DOUBLE ) WITH ( 'connector' = 'kafka' , 'topic' = 'o' , 'format' = 'json' ) ; \
        EXECUTE STATEMENT SET BEGIN INSERT INTO o ( c , p ) WITH w AS ( SELECT * FROM t WHERE n BETWEEN 1 AND - 2.5 ) \
        SELECT c , SUM ( CASE WHEN c LIKE 'a%' THEN p / n END ) FILTER ( WHERE n IN ( 1 , 2 ) ) \
        FROM TABLE ( TUMBLE ( TABLE w , DESCRIPTOR ( ts ) , INTERVAL '1' HOUR ) ) \
        GROUP BY c , window_start , window_end HAVING COUNT ( * ) > 1 ; END";
    assert_mangled_scripts_get_placed_answers(whole);
    assert_mangled_scripts_get_placed_answers(
        "CREATE TABLE t ( k INT , xs ARRAY < INT > , ts TIMESTAMP ( 3 ) , WATERMARK FOR ts AS ts ) \
        WITH ( 'connector' = 'kafka' , 'topic' = 't' , 'format' = 'json' ) ; \
        CREATE TABLE o ( k INT , n BIGINT ) WITH ( 'connector' = 'blackhole' ) ; INSERT INTO o \
        SELECT k , ( SELECT COUNT ( * ) FROM t c WHERE c.k = a.k ) FROM t a LEFT JOIN t b USING ( k ) \
        CROSS JOIN UNNEST ( a.xs ) AS u ( x ) WHERE NOT EXISTS ( SELECT 1 FROM t d WHERE d.k < x ) \
        AND k IN ( SELECT k FROM t ) UNION SELECT k , ROW_NUMBER ( ) OVER w FROM t \
        WINDOW w AS ( PARTITION BY k ORDER BY ts DESC ) QUALIFY ROW_NUMBER ( ) OVER w <= 2 \
        EXCEPT SELECT k , SUM ( k ) OVER ( ORDER BY ts ROWS BETWEEN 1 PRECEDING AND CURRENT ROW ) FROM t \
        ORDER BY 1 DESC LIMIT 3 OFFSET 1",
    );
}

fn assert_mangled_scripts_get_placed_answers(whole: &str) {
    assert_eq!(compile(whole).err(), None);
    let words: Vec<_> = whole.split(' ').collect();
    for at in 0..words.len() {
        let (before, after) = words.split_at(at);
        for mangled in [before.to_vec(), [before, &after[1..]].concat(), [before, &after[..1], after].concat()] {
            let text = mangled.join(" ");
            if let Err(error) = compile(&text) {
                let is_placed = error.line == 1 && (1..=text.len() as u64 + 1).contains(&error.column);
                assert!(
                    is_placed && !error.message.contains("bug") && !error.message.contains("invalid plan"),
                    "{error}\n{text}"
                );
            }
        }
    }
}

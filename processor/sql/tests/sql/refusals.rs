//! Mistakes and unsupported features. A `^` marks where each error must point.

use crate::{assert_refused, table};

fn tables() -> String {
    let columns = "n INT, s STRING, ts TIMESTAMP(3), other TIMESTAMP(3), proc AS PROCTIME(), WATERMARK FOR ts AS ts";
    table("t", columns) + &table("o", "n INT")
}

fn assert_queries_refused(cases: &[(&str, &str)]) {
    for (query, wanted) in cases {
        let query = query.replace("HOURS", "TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR)");
        assert_refused(&format!("{}INSERT INTO o\r\n  {query}", tables()), wanted);
    }
}

#[test]
fn a_wrong_name_is_refused_with_the_nearest() {
    assert_queries_refused(&[
        ("SELECT ^N FROM t", "unknown column 'N'; did you mean 'n'?"),
        ("SELECT n FROM ^tt", "did you mean 't'?"),
        ("SELECT ^t.n FROM t AS x", "'t' is not a table or alias"),
        ("SELECT ^COALESE(n, 1) FROM t", "did you mean 'COALESCE'?"),
        ("SELECT ^LENGTH(s) FROM t", "write CHAR_LENGTH"),
        ("SELECT CAST(n AS ^INTEGR) FROM t", "did you mean 'INTEGER'?"),
        ("SELECT ^n FROM (SELECT n, n FROM t)", "more than one column"),
        ("(^m) SELECT n FROM t", "no column 'm'"),
    ]);
}

#[test]
fn a_wrong_type_is_refused_with_the_cure() {
    assert_queries_refused(&[
        ("SELECT n FROM t WHERE ^n", "WHERE needs a BOOLEAN"),
        ("SELECT n FROM t WHERE n > 1 AND ^n = s", "cannot compare INT with STRING"),
        ("SELECT n FROM t WHERE ^ts > 'yesterday'", "'yesterday' is not a valid TIMESTAMP(3)"),
        ("SELECT ^ts - other FROM t", "TIMESTAMPDIFF"),
        ("SELECT 1 + ^CAST(ts AS BIGINT) FROM t", "UNIX_TIMESTAMP"),
        ("SELECT ^CASE WHEN n > 1 THEN n ELSE s END FROM t", "no common type: INT, STRING"),
        ("SELECT ^LPAD(n, 2) FROM t", "LPAD takes (a string, an integer, a string), not (INT, INT)"),
        ("SELECT ^SUM(s) FROM HOURS GROUP BY window_start, window_end", "SUM takes a number"),
        (
            "^SELECT COUNT(*) FROM HOURS GROUP BY window_start, window_end",
            "is BIGINT, but it goes into 'n' of 'o', which is INT",
        ),
        ("^SELECT n, s FROM t", "gives 2 columns"),
        ("SELECT n FROM t UNION ALL ^SELECT s FROM t", "STRING in this branch"),
        ("SELECT ^DATE_FORMAT(ts, 'YYYY') FROM t", "'YYYY' in a date pattern"),
    ]);
}

#[test]
fn a_misused_window_or_aggregate_is_refused() {
    assert_queries_refused(&[
        ("SELECT MAX(n) FROM t GROUP BY ^s", "table 'o' can only append"),
        ("^SELECT MAX(n) FROM t", "table 'o' can only append"),
        ("^SELECT DISTINCT n FROM t", "table 'o' can only append"),
        ("SELECT MAX(n) FROM HOURS GROUP BY ^window_start", "table 'o' can only append"),
        ("SELECT MAX(n) + ^n FROM HOURS GROUP BY window_start, window_end", "'n' is not grouped"),
        ("SELECT n FROM t WHERE ^COUNT(*) > 1", "belongs in SELECT or HAVING"),
        ("SELECT MAX(^MIN(n)) FROM t", "not within another"),
        ("SELECT n FROM TUMBLE(TABLE t, DESCRIPTOR(^other), INTERVAL '1' HOUR)", "WATERMARK"),
        ("SELECT n FROM TUMBLE(TABLE t, DESCRIPTOR(^proc), INTERVAL '1' HOUR)", "needs event time"),
        ("SELECT n FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL ^'1' MONTH)", "days, hours"),
        ("SELECT n FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL ^'0' HOUR)", "size must be"),
        (
            "SELECT n FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR, INTERVAL ^'1' HOUR)",
            "shorter than its size",
        ),
        ("SELECT n FROM ^TUMBLE(TABLE t, DESCRIPTOR(ts))", "an argument is missing"),
        ("SELECT n FROM TUMBLE(^t, DESCRIPTOR(ts), INTERVAL '1' HOUR)", "TABLE name"),
        (
            "SELECT ^TUMBLE_END(ts, INTERVAL '2' HOUR) FROM t GROUP BY TUMBLE(ts, INTERVAL '1' HOUR)",
            "the same arguments",
        ),
    ]);
}

#[test]
fn an_unsupported_feature_is_refused_by_name() {
    assert_queries_refused(&[
        ("SELECT a.n FROM t a JOIN ^t b ON a.n = b.n", "a join is not supported"),
        ("SELECT a.n FROM t a, ^t b", "a join is not supported"),
        ("SELECT n FROM TABLE(^HOP(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR, INTERVAL '2' HOUR))", "HOP windows"),
        ("SELECT n FROM ^SESSION(TABLE t PARTITION BY s, DESCRIPTOR(ts), INTERVAL '1' HOUR)", "SESSION windows"),
        ("SELECT ^SUM(n) OVER (ORDER BY ts) FROM t", "OVER is not supported"),
        ("SELECT ^SUM(DISTINCT n) FROM HOURS GROUP BY window_start, window_end", "DISTINCT"),
        ("^SELECT n FROM t ORDER BY n", "ORDER BY or LIMIT"),
        ("^SELECT n FROM t LIMIT 5", "ORDER BY or LIMIT"),
        ("^SELECT n FROM t UNION SELECT n FROM t", "only UNION ALL"),
        ("SELECT n FROM t WHERE ^n IN (SELECT n FROM t)", "a subquery"),
        ("SELECT n FROM t ^/*+ OPTIONS('scan.startup.mode' = 'latest-offset') */", "hints"),
        ("SELECT n FROM ^t FOR SYSTEM_TIME AS OF ts", "FROM supports"),
        ("SELECT n FROM t WHERE ts < ^NOW()", "processing time"),
        ("^SELECT TOP 5 n FROM t", "not Flink SQL"),
        ("SELECT ^n::BIGINT FROM t", "CAST(value AS type)"),
        ("SELECT n FROM t WHERE s = ^\"x\"", "double quotes"),
    ]);
}

#[test]
fn a_broken_script_is_refused_where_it_breaks() {
    assert_queries_refused(&[
        ("SELECT n FROM t WHERE s = ^'open", "Unterminated"),
        ("SELECT n FROM t WHERE n >^", "the end of the file"),
        ("SELECT CASE WHEN n > 1 THEN 1 ^FROM t", "expected END"),
        ("SELECT n FROM t; ^INSERT INTO o SELECT n FROM t", "EXECUTE STATEMENT SET"),
    ]);
    assert_refused("^", "no INSERT INTO");
    assert_refused("^SELECT 1", "INSERT INTO");
    assert_refused("CREATE ^FUNCTION f AS 'a.B'", "CREATE FUNCTION is not supported");
    assert_refused("CREATE TABLE t (a INT\n  ^b INT)", "a comma or )");
    assert_refused("CREATE TABLE t (a DECIMAL(^39))", "from 1 to 38");
    assert_refused(
        &format!("{} EXECUTE STATEMENT SET BEGIN INSERT INTO o SELECT n FROM t;^", tables()),
        "INSERT INTO or END",
    );
}

#[test]
fn a_bad_table_is_refused() {
    let copying = |columns| table("t", columns) + "INSERT INTO t SELECT * FROM t";
    for (columns, wanted) in [
        ("a INT, ^a INT", "used twice"),
        ("a INT, b AS a + 1, c AS ^b + 1", "unknown column 'b'"),
        ("a BIGINT, WATERMARK FOR ^a AS a", "TO_TIMESTAMP_LTZ(a, 3)"),
        ("a TIMESTAMP, WATERMARK FOR ^a AS a", "TIMESTAMP(3)"),
        ("a TIMESTAMP(3), WATERMARK FOR a AS ^5", "must be a timestamp"),
        ("a INT, ^PRIMARY KEY (a) NOT ENFORCED", "'key.fields'"),
        ("^a MAP<STRING, ARRAY<INT>>", "MAP columns"),
        ("a INT, ^`offset` BIGINT METADATA", "VIRTUAL"),
    ] {
        assert_refused(&copying(columns), wanted);
    }
    assert_refused(
        &(table("t", "a INT") + "CREATE VIEW ^t AS SELECT * FROM t; INSERT INTO t SELECT * FROM t"),
        "already defined",
    );
    assert_refused(&(table("t", "a INT NOT NULL, b INT") + "INSERT INTO ^t (b) SELECT b FROM t"), "NOT NULL");
    assert_refused(
        &(table("t", "a TIMESTAMP_LTZ(3), p AS ^PROCTIME()") + "INSERT INTO t SELECT p FROM t"),
        "processing time",
    );
}

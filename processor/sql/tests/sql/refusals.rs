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
        ("SELECT ^DATE_FORMAT(ts, 'yyyy-MM-ddTHH') FROM t", "'T' is not supported in this date pattern"),
        ("SELECT ^REGEXP_EXTRCT(s, 'a') FROM t", "did you mean 'REGEXP_EXTRACT'?"),
        ("SELECT ^REGEXP_COUNT(s, '(') FROM t", "the regular expression of REGEXP_COUNT is not valid"),
        ("SELECT ^JSON_VALUE(s, '$.a[') FROM t", "the JSON path '$.a[' is not valid"),
        ("SELECT ^JSON_VALUE(n, '$.a') FROM t", "as strings, not INT"),
        ("SELECT CAST(ROW(n) AS ROW<city INT>).^cty FROM t", "did you mean 'city'?"),
        ("SELECT ARRAY[n][^0] FROM t", "start at 1"),
        ("SELECT ^ARRAY[n, s] FROM t", "no common type: INT, STRING"),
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
        ("SELECT a.n FROM t a JOIN t FOR SYSTEM_TIME AS OF ^a.proc b ON a.n = b.n", "lookup joins"),
        ("SELECT n FROM ^t MATCH_RECOGNIZE (PATTERN (A) DEFINE A AS n > 1)", "MATCH_RECOGNIZE is not supported"),
        ("SELECT n FROM t, LATERAL ^TABLE(split(s))", "LATERAL TABLE is not supported"),
        ("SELECT n FROM t WHERE ^n > ALL (SELECT n FROM t)", "MIN or MAX"),
        ("SELECT ^RANK() OVER (ORDER BY n) FROM t", "only ROW_NUMBER() takes any order"),
        ("SELECT ^STDDEV(DISTINCT n) FROM t", "does not take DISTINCT"),
        ("SELECT ^APPROX_COUNT_DISTINCT(n) FROM t", "write COUNT(DISTINCT value)"),
        ("SELECT ^LEAD(n) OVER (ORDER BY ts) FROM t", "LEAD is not supported"),
        ("SELECT ^SUM(n) OVER (ORDER BY ts ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) FROM t", "ends at CURRENT ROW"),
        ("^SELECT n FROM t ORDER BY n", "add LIMIT"),
        ("SELECT n FROM t a WHERE n = 1 OR EXISTS (^SELECT 1 FROM t WHERE n > a.n)", "between the ANDs"),
        ("SELECT n FROM t ^/*+ OPTIONS('scan.startup.mood' = 'latest-offset') */", "'scan.startup.mode'?"),
        ("SELECT n FROM t ^/*+ BROADCAST(t) */", "right after SELECT"),
        ("SELECT n FROM ^t FOR SYSTEM_TIME AS OF ts", "right side of a join"),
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
    assert_refused("CREATE FUNCTION f AS 'a.B' ^LANGUAGE JAVA", "write it in Rust");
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
        ("a MAP<STRING, ROW<b INT, ^b INT>>", "two fields named 'b'"),
        ("a INT, ^`offset` BIGINT METADATA", "VIRTUAL"),
    ] {
        assert_refused(&copying(columns), wanted);
    }
    assert_refused(
        &(table("t", "a INT") + "CREATE VIEW ^t AS SELECT * FROM t; INSERT INTO t SELECT * FROM t"),
        "already defined",
    );
    assert_refused(&(table("t", "a INT NOT NULL, b INT") + "INSERT INTO ^t (b) SELECT b FROM t"), "NOT NULL");
}

#[test]
fn a_misused_join_rank_or_subquery_is_refused() {
    assert_queries_refused(&[
        ("SELECT ^n FROM t a, t b", "more than one column"),
        ("SELECT 1 FROM t, ^t", "give one an alias"),
        ("SELECT a.n FROM t a JOIN ^t b", "needs ON"),
        ("SELECT a.n FROM t a LEFT JOIN ^t b ON a.n = b.n", "table 'o' can only append"),
        ("SELECT a.n FROM t a JOIN ^t FOR SYSTEM_TIME AS OF a.ts b ON a.n = b.n", "PRIMARY KEY and a WATERMARK"),
        ("SELECT 1 FROM t a JOIN t b ON a.n = b.n GROUP BY TUMBLE(^a.ts, INTERVAL '1' HOUR)", "must be a time"),
        ("SELECT n FROM t, UNNEST(^s)", "an array or a map"),
        ("SELECT (^SELECT n FROM t) FROM t", "more than one row"),
        ("SELECT n FROM t WHERE n IN (^SELECT n, s FROM t)", "IN needs 1 columns"),
        ("SELECT (^SELECT MAX(n) FROM t b WHERE b.n < a.n) FROM t a", "only with ="),
        ("SELECT CAST(^ROW_NUMBER() OVER (ORDER BY n) AS INT) FROM t", "needs a bound"),
        ("SELECT ^SUM(n) OVER (ORDER BY other) FROM t", "ordered by one time"),
        ("SELECT n FROM t WHERE ^SUM(n) OVER (ORDER BY ts) > 1", "belongs in the select list"),
        ("SELECT SUM(n) OVER ^w FROM t", "no WINDOW 'w'"),
        ("SELECT n FROM CUMULATE(TABLE t, DESCRIPTOR(ts), INTERVAL '2' HOUR, INTERVAL ^'3' HOUR)", "a multiple"),
        ("SELECT 1 FROM t a JOIN ^t b ON a.ts > CURRENT_WATERMARK(b.ts)", "filter each side first"),
        ("SELECT 1 FROM t WHERE ts > CURRENT_WATERMARK(^other)", "must be a time"),
        ("SELECT ^GROUPING(s) FROM t GROUP BY ROLLUP (n)", "takes keys of GROUP BY"),
        ("^SELECT 1 FROM t GROUP BY CUBE (n, s, ts, other, n + 1), CUBE (n + 2, n + 3, n + 4, n + 5)", "at most 256"),
        ("SELECT ^PERCENTILE(n, 1.5) FROM t", "from 0 to 1"),
        ("SELECT ^LISTAGG(s, s) FROM t", "a quoted separator"),
    ]);
}

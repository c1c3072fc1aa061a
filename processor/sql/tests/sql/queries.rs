//! Which operators joins, ranks and updating queries get. The job cases check their rows; these check what a case
//! cannot see, such as state that is kept without need.

use skidway_plan::{JobPlan, JoinKind, JoinMode, JoinSpec, Operator, Partitioning, RankMode, RankSpec, Time};
use skidway_sql::{compile, explain};

use crate::{assert_refused, shape, table};

const COLUMNS: &str = "k INT, v INT, ts TIMESTAMP(3), arrived AS PROCTIME(), WATERMARK FOR ts AS ts";

fn upserts(name: &str, columns: &str) -> String {
    let options =
        format!("'connector' = 'upsert-kafka', 'topic' = '{name}', 'key.format' = 'json', 'value.format' = 'json'");
    format!("CREATE TABLE {name} ({columns}, PRIMARY KEY (k) NOT ENFORCED) WITH ({options});\n")
}

/// Reads `a`, `b` and the upsert table `u`, and writes an upsert table of `k` and `v`.
fn script(query: &str) -> String {
    let tables = table("a", COLUMNS) + &table("b", COLUMNS) + &upserts("u", COLUMNS) + &upserts("o", "k INT, v BIGINT");
    format!("{tables} INSERT INTO o {query}")
}

fn plan(query: &str) -> JobPlan {
    compile(&script(query)).unwrap()
}

/// The operators that keep state, without the sources.
fn stateful(query: &str) -> String {
    let shape = shape(&plan(query));
    shape
        .split(' ')
        .filter(|kind| !matches!(*kind, "Source" | "Calc" | "WindowAssign" | "Sink"))
        .collect::<Vec<_>>()
        .join(" ")
}

fn join(query: &str) -> JoinSpec {
    let plan = plan(query);
    let mut operators = plan.nodes().iter().map(|node| &node.operator);
    operators.find_map(|operator| if let Operator::Join(spec) = operator { Some(spec.clone()) } else { None }).unwrap()
}

fn rank(window: &str, filter: &str) -> RankSpec {
    let plan =
        plan(&format!("SELECT k, v FROM (SELECT *, ROW_NUMBER() OVER ({window}) AS place FROM a) WHERE {filter}"));
    let mut operators = plan.nodes().iter().map(|node| &node.operator);
    operators.find_map(|operator| if let Operator::Rank(spec) = operator { Some(spec.clone()) } else { None }).unwrap()
}

#[test]
fn time_bounds_both_ways_make_an_interval_join() {
    let mode = |bounds: &str| join(&format!("SELECT a.k, b.v FROM a, b WHERE a.k = b.k AND {bounds}")).mode;
    let by_events =
        |lower_ms, upper_ms| JoinMode::Interval { left: Time::Event(1), right: Time::Event(2), lower_ms, upper_ms };
    assert_eq!(
        mode("b.ts BETWEEN a.ts - INTERVAL '1' SECOND AND a.ts + INTERVAL '2' SECOND"),
        by_events(-1_000, 2_000)
    );
    assert_eq!(mode("a.ts < b.ts AND a.ts + INTERVAL '5' SECOND > b.ts - INTERVAL '1' SECOND"), by_events(1, 5_999));
    assert_eq!(mode("a.ts = b.ts"), by_events(0, 0));
    let by_clock =
        JoinMode::Interval { left: Time::Processing, right: Time::Processing, lower_ms: -1_000, upper_ms: 0 };
    assert_eq!(mode("a.arrived BETWEEN b.arrived AND b.arrived + INTERVAL '1' SECOND"), by_clock);
    assert_eq!(mode("a.ts < b.ts"), JoinMode::Regular);
    assert_eq!(mode("b.ts BETWEEN a.ts AND a.ts + INTERVAL '1' MONTH"), JoinMode::Regular);
}

#[test]
fn equalities_become_keys_and_one_sided_conditions_go_below_the_join() {
    let spec = join(
        "SELECT a.k, b.v FROM a JOIN b ON b.k + 1 = a.k AND a.v IS NOT DISTINCT FROM b.v WHERE a.v > 0 AND b.v < 9",
    );
    assert_eq!(spec.keys.iter().map(|key| key.nulls_match).collect::<Vec<_>>(), [false, true]);
    assert!(spec.condition.is_none());
    assert!(join("SELECT a.k, b.v FROM a LEFT JOIN b ON a.k = b.k AND a.v > 0").condition.is_some());
}

#[test]
fn an_outer_join_whose_padding_is_filtered_out_does_not_pad() {
    let kind = |filter: &str| join(&format!("SELECT a.k, b.v FROM a FULL JOIN b ON a.k = b.k WHERE {filter}")).kind;
    assert_eq!(kind("a.v + 1 > 0"), JoinKind::Left);
    assert_eq!(kind("b.v IS NOT NULL"), JoinKind::Right);
    assert_eq!(kind("a.v < b.v"), JoinKind::Inner);
    assert_eq!(kind("a.v > 0 OR b.v > 0"), JoinKind::Full);
    assert_eq!(kind("COALESCE(b.v, 1) > 0 AND a.v IS NULL"), JoinKind::Full);
}

#[test]
fn a_join_stores_only_the_columns_that_are_read() {
    let plan = plan("SELECT a.k, b.v FROM a JOIN b ON a.k = b.k");
    let join = plan.nodes().iter().find(|node| matches!(node.operator, Operator::Join(_))).unwrap();
    assert_eq!(join.output.columns.iter().map(|column| &*column.name).collect::<Vec<_>>(), ["k", "k", "v"]);
}

#[test]
fn windows_are_joined_as_windows_even_without_their_window_time() {
    let side = |table| {
        format!(
            "(SELECT k, v, window_start s, window_end e FROM TUMBLE(TABLE {table}, DESCRIPTOR(ts), INTERVAL '1' HOUR))"
        )
    };
    let mode = |on: &str| join(&format!("SELECT l.k, r.v FROM {} l LEFT JOIN {} r ON {on}", side("a"), side("b"))).mode;
    assert!(matches!(mode("l.s = r.s AND r.e = l.e"), JoinMode::Window { .. }));
    assert_eq!(mode("l.s = r.s"), JoinMode::Regular);
}

#[test]
fn a_temporal_join_is_keyed_by_the_primary_key_alone_and_keeps_every_version() {
    let spec =
        join("SELECT a.k, u.v FROM a JOIN u FOR SYSTEM_TIME AS OF a.ts ON a.v = u.v AND a.k = u.k WHERE u.v > 0");
    assert_eq!((spec.keys.len(), spec.condition.is_some()), (1, true));
    assert_refused(
        &script("SELECT a.k, u.v FROM a JOIN ^u FOR SYSTEM_TIME AS OF a.ts ON a.v = u.v"),
        "this table's key",
    );
}

#[test]
fn a_filter_bounds_a_rank() {
    for (filter, ranks) in
        [("place <= 3", 1..=3), ("4 > place AND v > 0", 1..=3), ("place = 2", 2..=2), ("place BETWEEN 2 AND 5", 2..=5)]
    {
        let spec = rank("PARTITION BY k ORDER BY v DESC", filter);
        assert_eq!((spec.ranks, spec.emits_rank, spec.order[0].nulls_first), (ranks, false, false), "{filter}");
    }
    assert!(rank("ORDER BY v", "place <= 3 AND place <> 2").emits_rank);
}

#[test]
fn deduplication_follows_its_kind_of_time() {
    let by = |order: &str| {
        let spec = rank(&format!("PARTITION BY k ORDER BY {order}"), "place = 1");
        (spec.mode, spec.order.len(), spec.latest_first)
    };
    let updating = RankMode::Updating { input_retracts: false };
    let time_column = rank("PARTITION BY k ORDER BY ts", "place = 1").order[0].column;
    assert_eq!(by("ts"), (RankMode::FirstByTime { time_column }, 1, false));
    assert_eq!(by("ts DESC"), (updating, 1, true));
    assert_eq!(by("arrived"), (updating, 0, false));
    assert_eq!(by("arrived DESC"), (updating, 0, true));
}

#[test]
fn rows_are_materialized_only_if_the_sink_has_another_key_than_the_query() {
    assert_eq!(stateful("SELECT k, v FROM a"), "");
    assert_eq!(stateful("SELECT k, COUNT(*) FROM a GROUP BY k HAVING SUM(v) > 0"), "GroupAggregate");
    assert_eq!(stateful("SELECT k, COUNT(*) FROM a GROUP BY k, v"), "GroupAggregate Materialize");
    assert_eq!(stateful("SELECT k, v FROM u"), "Normalize");
    assert_eq!(stateful("SELECT v, k FROM u"), "Normalize Materialize");
    assert_eq!(stateful("SELECT a.k, u.v FROM a JOIN u ON a.k = u.k"), "Normalize Join Materialize");
}

#[test]
fn allowed_lateness_makes_a_window_aggregate_updating() {
    let settings = "SET 'skidway.allowed-lateness' = '2 s'; SET 'table.exec.state.ttl' = '1 min';";
    let query = "SELECT k, COUNT(*) FROM a GROUP BY ^k, TUMBLE(ts, INTERVAL '1' HOUR)";
    let plan = compile(&format!("{settings}{}", script(&query.replace('^', "")))).unwrap();
    assert_eq!(plan.settings.state_ttl_ms, Some(60_000));
    let is_open =
        |operator: &Operator| matches!(operator, Operator::WindowAggregate(spec) if spec.allowed_lateness_ms == 2_000);
    assert!(plan.nodes().iter().any(|node| is_open(&node.operator)));
    let appending = table("a", COLUMNS) + &table("o", "k INT, v BIGINT");
    assert_refused(&format!("{settings}{appending} INSERT INTO o {query}"), "can only append");
}

#[test]
fn processing_time_windows_need_no_column() {
    let plan = plan(
        "SELECT k, COUNT(*) FROM TUMBLE(TABLE a, DESCRIPTOR(arrived), INTERVAL '1' HOUR) \
         GROUP BY k, window_start, window_end",
    );
    let by_clock =
        |operator: &Operator| matches!(operator, Operator::WindowAggregate(spec) if spec.time == Time::Processing);
    let aggregate = plan.nodes().iter().find(|node| by_clock(&node.operator)).unwrap();
    assert_eq!(plan.node(aggregate.inputs[0].from).output.columns.len(), 1);
}

#[test]
fn a_join_keeps_its_id_when_a_condition_is_edited_but_not_when_its_rows_change() {
    let id = |columns: &str, on: &str| {
        let plan = plan(&format!("SELECT {columns} FROM a JOIN b ON {on}"));
        plan.nodes().iter().find(|node| matches!(node.operator, Operator::Join(_))).unwrap().id
    };
    let before = id("a.k, b.v", "a.k = b.k");
    assert_eq!(id("a.k + 1, b.v", "b.k = a.k AND a.v > 0 AND b.v > a.k"), before);
    assert_ne!(id("a.k, a.v", "a.k = b.k"), before);
}

#[test]
fn explain_shows_both_graphs() {
    let text = explain(&script("SELECT k, SUM(v) FROM a WHERE v > 1 GROUP BY k")).unwrap();
    let ids: Vec<_> =
        plan("SELECT k, SUM(v) FROM a WHERE v > 1 GROUP BY k").nodes().iter().map(|node| node.id).collect();
    let expected = format!(
        "\
Logical graph
  Insert into o
    Select [k INT, CAST(SUM(v INT) AS BIGINT)] (updating)
      Aggregate [SUM(v INT)] by [k INT] (updating)
        Select [k, v] where (v > 1)
          Scan a

Physical graph
  1. Source a (state {})
      gives [k, v, ts]
  2. Filter and project <- 1 forward
      gives [k INT, v INT]
  3. Group aggregate (state {}) <- 2 hashed by [k INT]
      gives [k INT, aggregate]
  4. Project <- 3 forward
      gives [k, v]
  5. Sink o <- 4 forward
",
        ids[0], ids[2]
    );
    assert_eq!(text, expected);
}

#[test]
fn every_nexmark_example_compiles_and_is_the_query_that_is_checked() {
    let read = |path: &str| std::fs::read_to_string(format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let (events, checked) = (read("examples/nexmark/events.sql"), read("tests/jobs/nexmark/job.sql"));
    for number in 0..=22 {
        let query = read(&format!("examples/nexmark/q{number}.sql"));
        assert_eq!(compile(&format!("{events}{query}")).err(), None, "q{number}");
        assert_eq!(checked.contains(&query[query.find("INSERT INTO").unwrap()..]), number != 12, "q{number}");
    }
}

#[test]
fn a_hinted_side_is_broadcast_or_a_notice_says_why_not() {
    let temporal = "JOIN u FOR SYSTEM_TIME AS OF a.ts AS b ON a.k = b.k";
    for (hint, join, wanted) in [
        ("BROADCAST(b)", "LEFT JOIN u b ON a.k = b.k", Ok(1)),
        ("BROADCAST(u)", temporal, Ok(1)),
        ("broadcast(a)", "CROSS JOIN b", Ok(0)),
        ("BROADCAST(b)", "JOIN (VALUES (1, 2)) AS b (k, v) ON a.k = b.k", Ok(1)),
        ("BROADCAST(a)", "LEFT JOIN b ON a.k = b.k", Err("in one task only")),
        ("BROADCAST(a)", "JOIN u b ON a.k = b.k", Err("the other side is updating")),
        ("BROADCAST(b)", "JOIN b ON a.ts = b.ts", Err("bounded in time")),
        ("BROADCAST(b), STATE_TTL('a' = '1 d')", "JOIN b ON a.k = b.k", Err("time to live")),
        ("SHUFFLE_HASH(b)", "JOIN b ON a.k = b.k", Err("without effect, as the result is the same: 'SHUFFLE_HASH'")),
    ] {
        let plan = plan(&format!("SELECT /*+ {hint} */ a.k, b.v FROM a {join}"));
        let node = plan.nodes().iter().find(|node| matches!(node.operator, Operator::Join(_))).unwrap();
        let side = node.inputs.iter().position(|edge| edge.partitioning == Partitioning::Broadcast);
        assert_eq!((side, plan.notices.len()), (wanted.ok(), usize::from(wanted.is_err())), "{hint} {join}");
        assert!(wanted.err().is_none_or(|words| plan.notices[0].contains(words)), "{:?}", plan.notices);
    }
    assert_refused(&script("^SELECT /*+ BROADCAST(c) */ a.k, b.v FROM a, b"), "'c', which is not in FROM");
    assert_refused(&script("^SELECT /*+ BRODCAST(b) */ a.k, b.v FROM a, b"), "did you mean 'BROADCAST'?");
}

#[test]
fn a_hint_gives_a_time_to_live_only_to_the_input_that_it_names() {
    let plan = plan("SELECT a.k, COUNT(*) FROM (SELECT /*+ STATE_TTL('b' = '2 s') */ a.k FROM a, b) a GROUP BY a.k");
    let hinted = plan.nodes().iter().filter(|node| node.ttls_ms != [None; 2]);
    let hinted: Vec<_> = hinted.map(|node| (matches!(node.operator, Operator::Join(_)), node.ttls_ms)).collect();
    assert_eq!(hinted, [(true, [None, Some(2_000)])]);
}

#[test]
fn a_table_takes_its_columns_from_a_query_and_more_options_from_a_hint() {
    let options = "'connector' = 'upsert-kafka', 'topic' = 'n', 'key.format' = 'json', 'value.format' = 'json'";
    let created = format!(
        "CREATE TABLE n (PRIMARY KEY (k) NOT ENFORCED) WITH ({options}) AS SELECT k, SUM(v) AS total FROM a GROUP BY k"
    );
    let created = compile(&format!("ADD JAR '/opt/kafka.jar'; {}{created}", table("a", COLUMNS))).unwrap();
    let sink = created.sinks().next().unwrap();
    assert_eq!(Vec::from_iter(sink.columns.columns.iter().map(|column| &*column.name)), ["k", "total"]);
    assert_eq!(sink.key_columns(), [0]);

    let hinted = plan("/*+ OPTIONS('topic' = 'elsewhere') */ SELECT k, v FROM a /*+ OPTIONS('topic' = 'x;y') */");
    assert_eq!(hinted.sinks().next().unwrap().topics, ["elsewhere"]);
    assert_eq!(hinted.sources().next().unwrap().1.topics, ["x", "y"]);
}

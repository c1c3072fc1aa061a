//! `skidway sql`, from files, pipes and a terminal.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use crate::nodes::{Cluster, Process, column, eventually};

const VISITS: &str = "CREATE TABLE visits (page STRING, ms INT, tags ARRAY<STRING>) WITH (
  'connector' = 'kafka', 'topic' = 'visits', 'format' = 'json'";

fn table(bounded: bool) -> String {
    format!("{VISITS}{});\n", if bounded { ", 'scan.bounded.mode' = 'latest-offset'" } else { "" })
}

fn cluster() -> Cluster {
    let cluster = Cluster::of(1);
    cluster.run("topic create visits -p 1").ok();
    let records = r#"{"page":"home","ms":5,"tags":["a",null]}
{"page":"bell\u0007","ms":null}
{"page":"home","ms":7}
"#;
    cluster.feed("topic produce visits", records).ok();
    cluster
}

fn words(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[track_caller]
fn assert_nothing_is_left(cluster: &Cluster, queries: usize) {
    eventually("the queries ended", || cluster.log(1).matches("a query has ended").count() == queries);
    let folders = fs::read_dir(cluster.data_dir(1)).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(folders.filter(|name| name.to_string_lossy().contains("job")).count(), 0);
    assert_eq!(column(&cluster.json("topic list"), "name"), json!(["visits"]));
    assert_eq!(
        [cluster.json("job list"), cluster.json("group list"), cluster.json("txn list")],
        [(); 3].map(|()| json!([]))
    );
}

#[test]
fn a_file_declares_describes_and_queries() {
    let cluster = cluster();
    let statements = "CREATE VIEW slow AS SELECT * FROM visits WHERE ms > 6; SHOW TABLES; DESCRIBE slow;
                      SELECT page, ms * 2 AS twice, tags FROM visits -- the last needs no ;";
    cluster.save("look.sql", table(true) + statements);
    assert_eq!(
        words(&cluster.run("sql look.sql").ok()),
        [
            "NAME",
            "slow",
            "visits",
            "NAME TYPE",
            "page STRING",
            "ms INT",
            "tags ARRAY<STRING>",
            "page twice tags",
            "home 10 [a, NULL]",
            r"bell\u{7} NULL NULL",
            "home 14 NULL"
        ]
    );
    assert_nothing_is_left(&cluster, 1);
}

#[test]
fn a_query_that_follows_a_topic_shows_each_change_and_dies_with_its_shell() {
    let cluster = cluster();
    cluster.save("count.sql", table(false) + "SELECT page, SUM(ms) AS total FROM visits WHERE ms > 6 GROUP BY page;");
    let output = cluster.directory.path().join("rows");
    let mut command = cluster.command("sql count.sql --format json");
    let shell = Process(command.stdin(Stdio::null()).stdout(File::create(&output).unwrap()).spawn().unwrap());
    let rows = |count| {
        eventually("the rows came", || fs::read_to_string(&output).unwrap().matches('\n').count() >= count);
        fs::read_to_string(&output)
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect::<Vec<Value>>()
    };
    let change = |kind, total| json!({ "kind": kind, "row": { "page": "home", "total": total } });
    assert_eq!(rows(1), [change("+I", 7)]);
    cluster.feed("topic produce visits", r#"{"page":"home","ms":10}"#).ok();
    assert_eq!(rows(3), [change("+I", 7), change("-U", 7), change("+U", 17)]);
    drop(shell);
    assert_nothing_is_left(&cluster, 1);
}

#[test]
fn a_query_with_a_limit_or_without_a_table_ends_by_itself() {
    let cluster = cluster();
    let statements = "SELECT ms FROM visits LIMIT 1; SELECT LPAD('7', 3, '0') AS padded;";
    assert_eq!(words(&cluster.feed("sql", table(false) + statements).ok()), ["ms", "5", "padded", "007"]);
}

#[test]
fn an_insert_is_a_job_with_the_settings_before_it() {
    let cluster = cluster();
    let statements = "SET 'pipeline.name' = 'pages';
        CREATE TABLE pages (page STRING) WITH ('connector' = 'kafka', 'topic' = 'pages', 'format' = 'raw');
        EXECUTE STATEMENT SET BEGIN
          INSERT INTO pages SELECT UPPER(page) FROM visits WHERE ms = 5;
        END;";
    assert_eq!(cluster.feed("sql", table(false) + statements).ok(), "Job pages is running.\n");
    eventually("the job wrote", || cluster.run("topic consume pages -e").ok() == "HOME\n");
}

#[test]
fn a_script_stops_at_its_first_error_and_names_its_place() {
    let cluster = cluster();
    let run = |statements: &str| cluster.feed("sql", table(true) + statements);
    let outcome = run("SHOW TABLES;\n\n  SELECT pgae FROM visits;\nHELP;")
        .fails(1, "line 5, column 10: unknown column 'pgae'; did you mean 'page'?");
    assert_eq!(words(&outcome.stdout), ["NAME", "visits"]);
    run("\nCREATE TABLE t (a INT) WITH ('connector' = 'kafak');\nSELECT a FROM t;")
        .fails(1, "an earlier statement: line 4,");
    run("SELECT CAST(page AS INT) FROM visits;").fails(1, "the query failed: ");
    run("TRUNCATE visits;").fails(1, "line 3: this statement is not supported");
    cluster.feed("sql", table(true).replace("= 'visits'", "= 'gone'") + "SELECT * FROM visits;").fails(1, "topic gone");
    cluster.run("sql missing.sql").fails(1, "cannot read missing.sql");
}

/// A shell on the terminal that util-linux's `script` gives it, and all that it has written.
struct Terminal {
    shell: Process,
    keyboard: ChildStdin,
    screen: Arc<Mutex<Vec<u8>>>,
    /// How much of the screen has been checked.
    seen: usize,
}

impl Terminal {
    fn open(cluster: &Cluster) -> Self {
        let mut command = Command::new("script");
        command.args(["-qefc", r#"exec "$PROGRAM" sql --init tables.sql -b "$NODE""#, "/dev/null"]);
        command.envs([("PROGRAM", env!("CARGO_BIN_EXE_skidway")), ("NODE", &cluster.address(1)), ("SHELL", "/bin/sh")]);
        command
            .env("TERM", "xterm")
            .env("XDG_STATE_HOME", cluster.directory.path())
            .current_dir(cluster.directory.path());
        let mut shell = Process(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let (keyboard, mut output) = (shell.0.stdin.take().unwrap(), shell.0.stdout.take().unwrap());
        let screen = Arc::<Mutex<Vec<u8>>>::default();
        let (theirs, mut buffer) = (screen.clone(), [0; 4096]);
        thread::spawn(move || {
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                theirs.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { shell, keyboard, screen, seen: 0 }
    }

    #[track_caller]
    fn expect(&mut self, text: &str) {
        eventually(&format!("the terminal showed {text:?}"), || {
            let found =
                self.screen.lock().unwrap()[self.seen..].windows(text.len()).position(|at| at == text.as_bytes());
            found.map(|start| self.seen += start + text.len()).is_some()
        });
    }

    fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    fn quit(mut self, keys: &str) {
        self.expect("sql> ");
        self.press(keys);
        eventually("the shell ended", || self.shell.0.try_wait().unwrap().is_some());
        assert!(self.shell.0.wait().unwrap().success());
    }
}

#[test]
fn a_terminal_session_survives_errors_and_interrupts_and_keeps_its_history() {
    let cluster = cluster();
    cluster.save("tables.sql", table(false));
    let mut terminal = Terminal::open(&cluster);
    terminal.expect("sql> ");
    terminal.press("SELECT nothing FROM visits;\n");
    terminal.expect("line 1, column 8: unknown column 'nothing'");
    terminal.expect("sql> ");
    terminal.press("SELECT dropped\n");
    terminal.expect("...> ");
    terminal.press("\x03");
    terminal.expect("sql> ");
    terminal.press("SELECT ms * 1111 AS n\n");
    terminal.expect("...> ");
    terminal.press("  FROM visits WHERE ms = 7;\n");
    terminal.expect("7777");
    terminal.press("\x03");
    terminal.expect("1 row");
    assert_nothing_is_left(&cluster, 1);
    terminal.quit("quit;\n");

    let mut terminal = Terminal::open(&cluster);
    terminal.expect("sql> ");
    terminal.press("\x1b[A");
    terminal.expect("FROM visits WHERE ms = 7;");
    terminal.press("\n");
    terminal.expect("7777");
    terminal.press("\x03");
    terminal.expect("sql> ");
    // Ctrl-R
    terminal.press("\x12noth\n");
    terminal.expect("unknown column 'nothing'");
    terminal.quit("\x04");
    let history = fs::metadata(cluster.directory.path().join("skidway/sql_history")).unwrap();
    assert_eq!(history.permissions().mode() & 0o777, 0o600);
}

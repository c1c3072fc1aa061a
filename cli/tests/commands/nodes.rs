//! Starting nodes and running commands.
//!
//! Each cluster has a loopback address of its own, so tests share no port and a node can restart on the same one.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU8, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

pub const PATIENCE: Duration = Duration::from_secs(180);

/// `skidway` with `args`, which are split at spaces, and without the caller's own `SKIDWAY_*` variables.
pub fn skidway(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_skidway"));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SKIDWAY_")) {
        command.env_remove(name);
    }
    command.args(args.split_whitespace());
    command
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// A command that hangs is killed, and fails its test.
    pub fn of(command: &mut Command, input: &[u8]) -> Self {
        let [mut stdin, mut stdout, mut stderr] = [(); 3].map(|()| tempfile::tempfile().unwrap());
        stdin.write_all(input).and_then(|()| stdin.rewind()).unwrap();
        command.stdin(stdin).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let mut process = Process(command.spawn().unwrap());
        eventually(&format!("{command:?} ended"), || process.0.try_wait().unwrap().is_some());
        let [stdout, stderr] = [&mut stdout, &mut stderr].map(|file| {
            file.rewind().unwrap();
            io::read_to_string(file).unwrap()
        });
        Self { code: process.0.wait().unwrap().code(), stdout, stderr }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn fails(self, code: i32, message: &str) -> Self {
        assert!(self.code == Some(code) && self.stderr.contains(message), "wanted {code} and {message:?}: {self:?}");
        self
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never happened that {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// One field of each element of a JSON array.
pub fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

/// Killed when dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if it has already been waited for.
        let _ = (self.0.kill(), self.0.wait());
    }
}

pub struct Cluster {
    pub host: String,
    voters: u16,
    running: BTreeMap<u16, Process>,
    pub directory: tempfile::TempDir,
}

impl Cluster {
    /// No node is started yet.
    pub fn new(voters: u16) -> Self {
        static NEXT: AtomicU8 = AtomicU8::new(1);
        let (pid, serial) = (std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
        let host = format!("127.{}.{}.{serial}", 1 + pid / 256 % 250, pid % 256);
        Self { host, voters, running: BTreeMap::new(), directory: tempfile::tempdir().unwrap() }
    }

    /// Voters 1 to `voters`, running and healthy.
    pub fn of(voters: u16) -> Self {
        let mut cluster = Self::new(voters);
        (1..=voters).for_each(|id| cluster.start(id, ""));
        cluster.await_health();
        cluster
    }

    pub fn address(&self, id: u16) -> String {
        format!("{}:{}", self.host, 21_900 + id)
    }

    pub fn data_dir(&self, id: u16) -> PathBuf {
        self.directory.path().join(format!("node-{id}"))
    }

    pub fn log(&self, id: u16) -> String {
        fs::read_to_string(self.data_dir(id).with_extension("stderr")).unwrap_or_default()
    }

    /// An id above the voters' joins as a plain broker.
    pub fn start(&mut self, id: u16, flags: &str) {
        let peer = |id| format!("{}:{}", self.host, 21_910 + id);
        let mut command = skidway(&format!(
            "serve --node-id {id} --listen {} --http {}:{}",
            self.address(id),
            self.host,
            21_920 + id
        ));
        command.arg("--data-dir").arg(self.data_dir(id));
        if self.voters > 1 {
            let peers: Vec<_> = (1..=self.voters).map(|id| format!("{id}@{}", peer(id))).collect();
            // A busy test machine must not be mistaken for a dead node.
            command.args([
                "--peers",
                &peers.join(","),
                "--peer-listen",
                &peer(id),
                "--set",
                "broker.session.timeout.ms=4000",
            ]);
        }
        let log = File::options().create(true).append(true).open(self.data_dir(id).with_extension("stderr")).unwrap();
        command.args(flags.split_whitespace()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        self.running.insert(id, Process(command.spawn().unwrap()));
    }

    pub fn kill(&mut self, id: u16) {
        self.running.remove(&id);
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn stop(&mut self, id: u16) -> ExitStatus {
        let mut process = self.running.remove(&id).unwrap();
        let pid = rustix::process::Pid::from_child(&process.0);
        rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
        eventually("the node stopped", || process.0.try_wait().unwrap().is_some());
        process.0.wait().unwrap()
    }

    /// Until every node that was started has joined, and the cluster is healthy.
    #[track_caller]
    pub fn await_health(&self) {
        eventually("every node joined", || self.json("cluster health --wait")["brokers"] == self.running.len());
    }

    /// A command that is given every running node as a bootstrap server.
    pub fn command(&self, args: &str) -> Command {
        let servers: Vec<_> = self.running.keys().map(|id| self.address(*id)).collect();
        let mut command = skidway(args);
        command.args(["-b", &servers.join(","), "--timeout", &format!("{}s", PATIENCE.as_secs() / 2)]);
        command.current_dir(self.directory.path());
        command
    }

    pub fn run(&self, args: &str) -> Outcome {
        self.feed(args, "")
    }

    pub fn feed(&self, args: &str, input: impl AsRef<[u8]>) -> Outcome {
        Outcome::of(&mut self.command(args), input.as_ref())
    }

    #[track_caller]
    pub fn json(&self, args: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{args} --format json")).ok()).unwrap()
    }

    /// Everything in a topic, as `consume --format json` prints it.
    #[track_caller]
    pub fn records(&self, topic: &str) -> Value {
        let lines = self.run(&format!("topic consume {topic} -e --format json")).ok();
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
    }

    /// Saves a file where commands find it by `name`.
    pub fn save(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.directory.path().join(name), contents).unwrap();
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if thread::panicking() {
            self.running.keys().for_each(|id| eprintln!("--- node {id}\n{}", self.log(*id)));
        }
    }
}

/// The numbers in `range`, one on each line.
pub fn numbers(range: std::ops::Range<usize>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

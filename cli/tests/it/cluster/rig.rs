//! A scheduler, workers and clients that a test starts one by one.

use std::process::Command;

use crate::support::{Folder, Outcome, Running, wait_until};

/// It has three stages of two tasks: the scan, the sums, and the merge of a range.
pub const QUERY: &str = "SELECT k, sum(v) AS total FROM 'rows/' GROUP BY k ORDER BY k";
const HISTORY: &str = "--history=history";
const KEYS: i64 = 50;
const ROWS: i64 = 2000;

pub fn answer() -> String {
    let line = |key: i64| format!("{key},{}\n", (0..ROWS).filter(|v| v % KEYS == key).sum::<i64>());
    "k,total\n".to_owned() + &(0..KEYS).map(line).collect::<String>()
}

/// A folder with the table `rows/`, of two files.
pub fn folder_with_rows() -> Folder {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("rows")).unwrap();
    for (name, rows) in [("a", 0..ROWS / 2), ("b", ROWS / 2..ROWS)] {
        let rows: String = rows.map(|v| format!("{},{v}\n", v % KEYS)).collect();
        folder.write(&format!("rows/{name}.csv"), format!("k,v\n{rows}"));
    }
    folder
}

/// The words that run a command on some host. None stand for this one.
pub type Host = Vec<String>;

pub struct Daemon {
    pub process: Running,
    pub address: String,
}

impl Daemon {
    fn start(command: &mut Command, greeting: &str) -> Self {
        let process = Running::start(command);
        let message = process.message();
        let rest = message.strip_prefix(greeting).unwrap_or_else(|| panic!("{message}"));
        Self { address: rest.split(' ').next().unwrap().into(), process }
    }

    pub fn signal(&self, signal: i32) {
        self.process.signal(signal);
    }

    /// Reads its messages up to one that has `part`.
    pub fn says(&self, part: &str) -> String {
        std::iter::repeat_with(|| self.process.message()).find(|line| line.contains(part)).unwrap()
    }
}

#[derive(Debug, PartialEq)]
pub struct Attempt {
    pub stage: usize,
    pub worker: String,
    pub state: String,
}

pub struct Rig {
    pub folder: Folder,
    pub scheduler: Daemon,
    /// A second scheduler, which workers and clients are told of too.
    pub spare: Option<Daemon>,
    /// The scheduler's and the clients'.
    host: Host,
    flags: Vec<String>,
}

pub fn command_on(host: &Host, folder: &Folder, arguments: &[&str]) -> Command {
    let mut command = folder.command_after(host);
    command.args(arguments);
    command
}

impl Rig {
    pub fn new() -> Self {
        Self::on(Host::new(), folder_with_rows(), "127.0.0.1:0", &[])
    }

    /// Every command gets `flags`.
    pub fn on(host: Host, folder: Folder, listen: &str, flags: &[&str]) -> Self {
        let mut command = command_on(&host, &folder, &["scheduler", HISTORY, "--listen", listen]);
        let scheduler = Daemon::start(command.args(flags), "Scheduler at pelton://");
        Self {
            folder,
            scheduler,
            spare: None,
            host,
            flags: flags.iter().map(|&flag| flag.into()).collect(),
        }
    }

    pub fn restart_scheduler(&mut self) {
        self.scheduler.process.child.kill().unwrap();
        self.scheduler.process.child.wait().unwrap();
        let mut command =
            self.folder.command(&["scheduler", HISTORY, "--listen", &self.scheduler.address]);
        self.scheduler = Daemon::start(&mut command, "Scheduler at pelton://");
    }

    pub fn master(&self) -> String {
        let spare = self.spare.as_ref().map(|own| format!(",{}", own.address)).unwrap_or_default();
        format!("--master=pelton://{}{spare}", self.scheduler.address)
    }

    pub fn with_spare(mut self) -> Self {
        let mut command = self.folder.command(&["scheduler", "--listen=127.0.0.1:0"]);
        self.spare = Some(Daemon::start(&mut command, "Scheduler at pelton://"));
        self
    }

    pub fn worker(&self) -> Daemon {
        self.worker_on(&self.host, &["--gpu=off"])
    }

    /// Returns once it has joined.
    pub fn worker_on(&self, host: &Host, flags: &[&str]) -> Daemon {
        let mut command =
            command_on(host, &self.folder, &["worker", &self.master(), "--threads=1"]);
        // Paths must not depend on a worker's own folder.
        let command = command.args(flags).args(&self.flags).env("TMPDIR", self.folder.path(""));
        let worker = Daemon::start(command.current_dir("/"), "Worker at ");
        for scheduler in self.spare.iter().chain([&self.scheduler]) {
            scheduler.says(&format!("{} has joined", worker.address));
        }
        worker
    }

    pub fn client(&self, arguments: &[&str]) -> Command {
        let mut command = command_on(&self.host, &self.folder, arguments);
        command.arg(self.master()).args(&self.flags);
        command
    }

    /// Starts a statement whose stages have two tasks, however few its rows. None runs twice at once,
    /// so that a test can hold it up.
    pub fn start(&self, sql: &str) -> Running {
        let divided = [
            "--conf=cluster.tasks=2",
            "--conf=cluster.single_task_bytes=1",
            "--conf=cluster.speculation=false",
            "--conf=cluster.scheduler_wait=8",
        ];
        Running::start(self.client(&["sql", "--format=csv", "-e", sql]).args(divided))
    }

    /// Starts a statement, and returns when `first` has ended its first task while `stopped` has not.
    pub fn hold(&self, sql: &str, first: &Daemon, stopped: &Daemon) -> Running {
        stopped.signal(libc::SIGSTOP);
        let client = self.start(sql);
        wait_until("one task has ended", || self.states(0, first) == ["succeeded"]);
        assert_eq!(self.states(0, stopped), ["running"]);
        client
    }

    /// The fields of each line that `pelton jobs` prints.
    pub fn jobs(&self, arguments: &[&str]) -> Vec<Vec<String>> {
        let listed = Outcome::of(self.client(&["jobs", "--format=tsv"]).args(arguments));
        assert_eq!(listed.status, Some(0), "{listed:?}");
        listed.out.lines().skip(1).map(|line| line.split('\t').map(Into::into).collect()).collect()
    }

    /// Those of the latest job.
    pub fn attempts(&self) -> Vec<Attempt> {
        let Some(job) = self.jobs(&[]).pop() else { return Vec::new() };
        let attempt = |row: &Vec<String>| Attempt {
            stage: row[0].parse().unwrap(),
            worker: row[3].clone(),
            state: row[4].clone(),
        };
        self.jobs(&["show", &job[0]]).iter().map(attempt).collect()
    }

    /// What became of a worker's attempts in one stage of the latest job.
    pub fn states(&self, stage: usize, worker: &Daemon) -> Vec<String> {
        let own = |attempt: &Attempt| attempt.stage == stage && attempt.worker == worker.address;
        self.attempts().into_iter().filter(own).map(|attempt| attempt.state).collect()
    }

    pub fn job_states(&self) -> Vec<String> {
        self.jobs(&[]).into_iter().map(|job| job[1].clone()).collect()
    }
}

/// The clock ticks that a process has computed for.
pub fn ticks(process: &str) -> u64 {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
}

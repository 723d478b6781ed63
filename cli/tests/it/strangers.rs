//! What a second user of the machine can do.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::cluster::Rig;
use crate::support::{Folder, Outcome, Running};

const NOBODY: u32 = 65534;
const ONLY_OWNER: &str = "the user who started it";

struct Stranger {
    /// By its descriptor, since its folder may be closed to others.
    pelton: File,
}

impl Stranger {
    /// Without the right to be another user, the test says that it did not run, or fails under
    /// `PELTON_REQUIRE_NAMESPACES`.
    fn new() -> Option<Self> {
        if Command::new("true").uid(NOBODY).status().is_ok() {
            return Some(Self { pelton: File::open(env!("CARGO_BIN_EXE_pelton")).unwrap() });
        }
        assert!(std::env::var_os("PELTON_REQUIRE_NAMESPACES").is_none(), "there is no second user");
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        writeln!(std::io::stderr(), "{test} DID NOT RUN: it needs root").ok();
        None
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).uid(NOBODY).gid(NOBODY).current_dir("/");
        command.env("PELTON_SETTINGS", "/dev/null").env_remove("PELTON_LOG");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn pelton(&self, arguments: &[&str]) -> Command {
        self.command(&format!("/proc/self/fd/{}", self.pelton.as_raw_fd()), arguments)
    }

    fn asks_for_jobs(&self, address: &str) -> Outcome {
        Outcome::of(&mut self.pelton(&["jobs", &format!("--master=pelton://{address}")]))
    }

    fn sees_at(&self, address: &str, flags: &[&str]) -> String {
        let page = format!("http://{address}/metrics");
        Outcome::of(self.command("curl", &["-q", "--silent", "--noproxy", "*", &page]).args(flags))
            .out
    }
}

fn last_word(message: &str) -> String {
    message.trim().rsplit("://").next().unwrap().into()
}

#[test]
fn a_cluster_on_loopback_serves_only_its_owner() {
    let Some(stranger) = Stranger::new() else { return };
    let rig = Rig::new();
    let worker = rig.worker();
    for address in [&rig.scheduler.address, &worker.address] {
        stranger.asks_for_jobs(address).fails(1, &[ONLY_OWNER]);
    }
    let master = rig.master();
    Outcome::of(&mut stranger.pelton(&["sql", &master, "-e", "SELECT 1"])).fails(1, &[ONLY_OWNER]);
    let joining =
        Outcome::of(&mut stranger.pelton(&["worker", &master, "--gpu=off", "--insecure"]));
    assert!(joining.status == Some(1) && joining.messages.contains(ONLY_OWNER), "{joining:?}");
    assert!(stranger.sees_at(&rig.scheduler.address, &[]).contains(ONLY_OWNER));
    assert_eq!(rig.folder.run(&["jobs", &master]).status, Some(0));
}

#[test]
fn a_worker_takes_no_orders_from_a_scheduler_of_another_user() {
    let Some(stranger) = Stranger::new() else { return };
    let scheduler =
        Running::start(&mut stranger.pelton(&["scheduler", "--listen=127.0.0.1:0", "--insecure"]));
    let master = format!("--master=pelton://{}", last_word(&scheduler.message()));
    let folder = Folder::new();
    let wary = folder.start(&["worker", &master, "--gpu=off"]);
    wary.message();
    assert!(wary.message().contains("not known to be this user's"));
    let _trusting = folder.start(&["worker", &master, "--gpu=off", "--insecure"]);
    assert!(scheduler.message().contains("has joined"));
}

#[test]
fn a_server_is_shared_only_by_a_token() {
    let Some(stranger) = Stranger::new() else { return };
    let folder = Folder::new();
    let private = folder.start(&["serve", "--listen=127.0.0.1:0", "--gpu=off"]);
    let address = last_word(&private.message());
    stranger.asks_for_jobs(&address).fails(1, &[ONLY_OWNER]);
    assert!(stranger.sees_at(&address, &[]).contains(ONLY_OWNER));

    folder.write("token", "a-token-of-some-length");
    let shared =
        folder.start(&["serve", "--listen=127.0.0.1:0", "--gpu=off", "--token-file=token"]);
    let address = last_word(&shared.message());
    assert!(
        stranger
            .sees_at(&address, &["--user", "me:a-token-of-some-length"])
            .contains("pelton_jobs_total")
    );
}

#[test]
fn a_folder_that_cannot_be_changed_is_found_before_the_commit() {
    let Some(stranger) = Stranger::new() else { return };
    let folder = Folder::new();
    let table = folder.path("t/").display().to_string();
    let copy = |k: u8| {
        format!(
            "COPY (SELECT {k} AS k, 0 AS v) TO '{table}' PARTITIONED BY (k) OPTIONS ('mode' 'overwrite')"
        )
    };
    assert_eq!(folder.run(&["sql", "-e", &copy(1)]).status, Some(0));
    for name in ["", "t"] {
        std::fs::set_permissions(folder.path(name), Permissions::from_mode(0o777)).unwrap();
    }
    let refused = Outcome::of(&mut stranger.pelton(&["sql", "--gpu=off", "-e", &copy(2)]));
    assert!(!refused.messages.contains("committed"), "{refused:?}");
    refused.fails(1, &["k=1", "Permission denied"]);
    assert_eq!(folder.list("t"), ["_SUCCESS", "k=1"]);
}

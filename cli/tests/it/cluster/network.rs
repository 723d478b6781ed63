//! Workers on hosts of their own: network namespaces, joined by a bridge in a third.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Instant;

use super::faults::NOTICED_WITHIN;
use super::rig::{Host, QUERY, Rig, answer, folder_with_rows};
use crate::support::{Outcome, Running};

/// A namespace, which lasts as long as the process that was started in it.
struct Namespace {
    holder: Running,
    host: Host,
}

fn words(text: &str) -> Host {
    text.split_whitespace().map(Into::into).collect()
}

fn command(host: &Host, rest: &[&str]) -> Command {
    let mut all = host.iter().map(String::as_str).chain(rest.iter().copied());
    let mut command = Command::new(all.next().unwrap());
    command.args(all).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Other users than root get the right to make networks within a namespace of users.
fn as_root(flags: &'static str) -> &'static str {
    // SAFETY: `geteuid` has no preconditions.
    if unsafe { libc::geteuid() } == 0 { "" } else { flags }
}

impl Namespace {
    fn new(launcher: Host) -> Self {
        let holder = Running::start(&mut command(&launcher, &["sh", "-c", "echo made; exec cat"]));
        assert_eq!(holder.line(), "made");
        let (id, user) = (holder.child.id(), as_root("--user --preserve-credentials"));
        Self { holder, host: words(&format!("nsenter --target {id} {user} --net")) }
    }

    fn ip(&self, arguments: &str) {
        Outcome::of(command(&self.host, &["ip"]).args(words(arguments))).quiet();
    }

    /// A new host at 10.0.0.`number`, whose cable is `port<number>` here.
    fn plug_in(&self, number: u8) -> Self {
        let other = Self::new([self.host.clone(), words("unshare --net")].concat());
        let id = other.holder.child.id();
        self.ip(&format!("link add port{number} type veth peer name cable netns {id}"));
        self.ip(&format!("link set port{number} master hub up"));
        other.ip(&format!("address add 10.0.0.{number}/24 dev cable"));
        other.ip("link set cable up");
        other
    }
}

#[test]
fn the_work_of_a_worker_whose_link_is_cut_is_redone() {
    let launcher = words(&format!("unshare {} --net", as_root("--map-root-user")));
    if !command(&launcher, &["ip", "link"]).output().is_ok_and(|ran| ran.status.success()) {
        assert!(
            std::env::var_os("PELTON_REQUIRE_NAMESPACES").is_none(),
            "no namespace can be made"
        );
        // `eprintln!` would be captured and hidden.
        let note = "cluster::network DID NOT RUN: no network namespace can be made";
        return writeln!(std::io::stderr(), "{note}").unwrap();
    }
    let hub = Namespace::new(launcher);
    for arguments in [
        "link set lo up",
        "link add hub type bridge",
        "address add 10.0.0.1/24 dev hub",
        "link set hub up",
    ] {
        hub.ip(arguments);
    }
    let hosts = [hub.plug_in(2), hub.plug_in(3)];
    let folder = folder_with_rows();
    assert_eq!(folder.run(&["certificates", "--output=keys"]).status, Some(0));
    let keys = format!("--tls={}", folder.path("keys").display());
    let rig = Rig::on(hub.host.clone(), folder, "10.0.0.1:0", &[&keys]);
    let [cut_off, other] = hosts.each_ref().map(|at| rig.worker_on(&at.host, &["--gpu=off"]));
    assert!(cut_off.address.starts_with("10.0.0.2:"));

    let client = rig.hold(QUERY, &cut_off, &other);
    hub.ip("link set port2 down");
    let cut = Instant::now();
    other.signal(libc::SIGCONT);
    rig.scheduler.says(&format!("{} was lost", cut_off.address));
    assert!(cut.elapsed() < NOTICED_WITHIN);
    assert_eq!(client.finish().quiet(), answer());
    // Its rows can be missed before it is, and then it is asked for them again.
    assert!(["succeeded", "succeeded lost"].contains(&&*rig.states(0, &cut_off).join(" ")));
    assert_eq!(rig.states(0, &other), ["succeeded"; 2]);

    hub.ip("link set port2 up");
    rig.scheduler.says(&format!("{} has joined", cut_off.address));
}

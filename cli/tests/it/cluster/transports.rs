//! Each way for rows between workers. UCX is tried over shared memory and TCP, and never over RDMA.

use std::io::Write;

use super::rig::{Host, Rig};
use crate::support::{Folder, Outcome, wait_until};

const UCX: [&str; 2] = ["--conf=cluster.transport=ucx", "--conf=cluster.allow_unencrypted=true"];
/// Each task sends the other some megabytes.
const WIDE: &str = "SELECT count(*) AS n, sum(length(s)) AS bytes FROM (SELECT DISTINCT repeat(v::TEXT || '.', 3000) AS s FROM 'rows/')";
const ANSWER: &str = "n,bytes\n2000,26670000\n";

fn has_ucx() -> bool {
    let listed = Outcome::of(std::process::Command::new("/sbin/ldconfig").arg("-p"));
    let has_it = listed.out.contains("libucp.so.0");
    assert!(has_it || std::env::var_os("PELTON_REQUIRE_UCX").is_none(), "UCX is not installed");
    if !has_it {
        writeln!(std::io::stderr(), "a test of UCX DID NOT RUN: it is not installed").ok();
    }
    has_it
}

fn with_environment(variables: &[&str]) -> Host {
    ["env", "PELTON_LOG=debug", "UCX_NET_DEVICES=lo"]
        .iter()
        .chain(variables)
        .map(|&own| own.into())
        .collect()
}

/// What two workers say while they answer the query.
fn messages(variables: &[&str], flags: &[&str]) -> String {
    let folder = super::rig::folder_with_rows();
    let host = with_environment(variables);
    let mut command = folder.command_after(&host);
    command.args(["sql", "--format=csv", "--gpu=off", "--master=local-cluster[2]", "-e", WIDE]);
    let outcome = Outcome::of(command.arg("--conf=cluster.single_task_bytes=1").args(flags));
    assert_eq!(outcome.out, ANSWER, "{outcome:?}");
    outcome.messages
}

#[test]
fn workers_on_one_host_share_memory_unless_told_not_to() {
    assert!(messages(&[], &[]).contains("through shared memory"));
    assert!(!messages(&[], &["--conf=cluster.transport=flight"]).contains("chunks came from"));
}

#[test]
fn rows_go_through_ucx_over_shared_memory_and_over_tcp() {
    if has_ucx() {
        for transports in ["UCX_TLS=sm", "UCX_TLS=tcp"] {
            assert!(messages(&[transports], &UCX).contains("through UCX"), "{transports}");
        }
    }
}

#[test]
fn ucx_needs_the_word_that_rows_may_go_unencrypted() {
    let mut worker = Folder::new().command(&["worker", "--master=pelton://127.0.0.1:1", UCX[0]]);
    Outcome::of(worker.current_dir("/")).fails(2, &["UCX has no TLS", "cluster.allow_unencrypted"]);
}

#[test]
fn a_job_outlives_a_worker_that_it_fetched_from_by_ucx_and_mixes_with_one_without() {
    if !has_ucx() {
        return;
    }
    let (rig, host) =
        (Rig::new(), vec!["env".into(), "UCX_TLS=tcp".into(), "UCX_NET_DEVICES=lo".into()]);
    let flags = [&["--gpu=off"][..], &UCX].concat();
    let (first, second) = (rig.worker_on(&host, &flags), rig.worker_on(&host, &flags));
    assert_eq!(rig.start(WIDE).finish().out, ANSWER);
    let client = rig.hold(WIDE, &first, &second);
    let third = rig.worker();
    first.signal(libc::SIGKILL);
    second.signal(libc::SIGCONT);
    assert_eq!(client.finish().out, ANSWER);
    wait_until("the job has ended", || rig.job_states() == ["succeeded"; 2]);
    assert_eq!(rig.states(0, &third).len() + rig.states(0, &second).len(), 2);
}

#[test]
fn a_worker_whose_memory_cannot_be_read_sends_its_rows_by_flight() {
    let apart =
        ["unshare", "--map-current-user", "--pid", "--fork", "--kill-child", "--mount-proc"];
    if Outcome::of(std::process::Command::new(apart[0]).args(&apart[1..]).arg("true")).status
        != Some(0)
    {
        assert!(std::env::var_os("PELTON_REQUIRE_NAMESPACES").is_none(), "there are no namespaces");
        writeln!(std::io::stderr(), "a test of containers DID NOT RUN: there are no namespaces")
            .ok();
        return;
    }
    let rig = Rig::new();
    let _workers = [rig.worker(), rig.worker_on(&apart.map(String::from).into(), &["--gpu=off"])];
    assert_eq!(rig.start(WIDE).finish().out, ANSWER);
    assert!(rig.attempts().iter().all(|attempt| attempt.state == "succeeded"));
}

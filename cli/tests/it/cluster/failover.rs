//! Jobs whose scheduler is lost.

use libc::{SIGCONT, SIGKILL, SIGSTOP};

use super::faults::two_workers;
use super::rig::{QUERY, Rig, answer};
use crate::support::{Outcome, Running, wait_until};

const WRITE: &str = "COPY (FROM 'rows/') TO 'out/' STORED AS CSV OPTIONS ('mode' 'append')";

fn output(client: Running) -> String {
    let ended = client.finish();
    assert_eq!(ended.status, Some(0), "{ended:?}");
    ended.out
}

/// When the scheduler is lost.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    BeforeTheJob,
    InTheFirstStage,
    BeforeTheResultIsFetched,
}

/// Gives the client's output. The job must be the last, and have succeeded.
fn outlive(sql: &str, phase: Phase, has_spare: bool) -> (Rig, String) {
    let mut rig = if has_spare { Rig::new().with_spare() } else { Rig::new() };
    let (a, b) = (rig.worker(), rig.worker());
    let lose = |rig: &mut Rig| match has_spare {
        true => rig.scheduler.signal(SIGKILL),
        false => rig.restart_scheduler(),
    };
    let client = if phase == Phase::BeforeTheJob {
        let mut client = Running::start(&mut rig.client(&["sql", "--format=csv"]));
        client.send("SELECT 1 AS ready;");
        assert_eq!([client.line(), client.line()], ["ready", "1"]);
        lose(&mut rig);
        client.send(format!("{sql};"));
        client
    } else {
        let client = rig.hold(sql, &a, &b);
        if phase == Phase::BeforeTheResultIsFetched {
            client.signal(SIGSTOP);
            b.signal(SIGCONT);
            wait_until("all tasks have ended", || rig.jobs(&[]).iter().all(|job| job[5] == job[6]));
        }
        lose(&mut rig);
        b.signal(SIGCONT);
        client.signal(SIGCONT);
        client
    };
    let out = output(client);
    let job = rig.jobs(&[]).pop().unwrap();
    assert_eq!([&job[1], &job[7], &job[5]], ["succeeded", sql, &job[6]], "{phase:?}");
    (rig, out)
}

fn each_way(check: impl Fn(Phase, bool)) {
    for phase in [Phase::BeforeTheJob, Phase::InTheFirstStage, Phase::BeforeTheResultIsFetched] {
        [false, true].into_iter().for_each(|has_spare| check(phase, has_spare));
    }
}

#[test]
fn a_query_goes_on_with_the_next_scheduler() {
    each_way(|phase, has_spare| assert_eq!(outlive(QUERY, phase, has_spare).1, answer()));
}

#[test]
fn a_write_commits_once() {
    each_way(|phase, has_spare| {
        let (rig, _) = outlive(WRITE, phase, has_spare);
        let count = "SELECT count(*) AS n, count(DISTINCT v) AS d FROM 'out/'";
        assert_eq!(
            rig.folder.run(&["sql", "--format=csv", "-e", count]).quiet(),
            "n,d\n2000,2000\n"
        );
    });
}

#[test]
fn the_history_outlasts_its_scheduler() {
    let (mut rig, _a, _b) = two_workers();
    assert_eq!(rig.start(QUERY).finish().quiet(), answer());
    let before = (rig.jobs(&[]), rig.attempts());
    rig.restart_scheduler();
    assert_eq!((rig.jobs(&[]), rig.attempts()), before);
    Outcome::of(&mut rig.client(&["jobs", "show", "1"])).fails(1, &["no job"]);
}

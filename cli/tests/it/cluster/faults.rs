//! What runs again, and what does not, after each kind of fault.

use std::time::{Duration, Instant};

use libc::{SIGABRT, SIGCONT, SIGKILL, SIGSTOP, SIGTERM};

use super::rig::{Daemon, QUERY, Rig, answer};
use crate::support::{ENDLESS, Outcome, Running, wait_until};

pub const NOTICED_WITHIN: Duration = Duration::from_secs(15);

pub fn two_workers() -> (Rig, Daemon, Daemon) {
    let rig = Rig::new();
    let (a, b) = (rig.worker(), rig.worker());
    (rig, a, b)
}

#[test]
fn without_a_fault_each_task_runs_once() {
    let (rig, a, b) = two_workers();
    assert_eq!(rig.start(QUERY).finish().quiet(), answer());
    for (stage, worker) in (0..3).flat_map(|stage| [(stage, &a), (stage, &b)]) {
        assert_eq!(rig.states(stage, worker), ["succeeded"]);
    }
    let job = &rig.jobs(&["list"])[0];
    assert_eq!([&job[1], &job[4], &job[5], &job[6], &job[7]], ["succeeded", "3", "6", "6", QUERY]);
    let first = &rig.jobs(&["show", &job[0]])[0];
    assert_eq!(first[7], "50");
    assert!(first[8].parse::<u64>().unwrap() > 50 * 16, "{first:?}");
}

#[test]
fn a_scan_goes_back_to_the_worker_that_read_its_files() {
    let (rig, _a, _b) = two_workers();
    let readers = || {
        assert_eq!(rig.start(QUERY).finish().quiet(), answer());
        // Between the two, another job changes whose turn it is.
        let workers: Vec<_> =
            rig.attempts().into_iter().take(2).map(|attempt| attempt.worker).collect();
        assert_eq!(
            rig.start("SELECT count(*) AS n FROM range(5) WHERE value > 1").finish().quiet(),
            "n\n3\n"
        );
        workers
    };
    let first = readers();
    assert_ne!(first[0], first[1]);
    assert_eq!([readers(), readers()], [first.clone(), first]);
}

#[test]
fn only_the_running_task_of_a_killed_worker_is_redone() {
    let (rig, a, b) = two_workers();
    let client = rig.hold(QUERY, &a, &b);
    b.signal(SIGKILL);
    assert_eq!(client.finish().quiet(), answer());
    assert_eq!(rig.states(0, &b), ["lost"]);
    assert_eq!(rig.states(0, &a), ["succeeded"; 2]);
    assert_eq!(rig.attempts().len(), 7);
}

#[test]
fn the_rows_of_a_killed_worker_are_made_again() {
    let (rig, a, b) = two_workers();
    let client = rig.hold(QUERY, &a, &b);
    a.signal(SIGKILL);
    rig.scheduler.says("was lost");
    b.signal(SIGCONT);
    assert_eq!(client.finish().quiet(), answer());
    assert_eq!(rig.states(0, &b), ["succeeded"; 2]);
    assert_eq!(rig.attempts().len(), 7);
}

#[test]
fn a_job_whose_rows_could_change_starts_again() {
    let (rig, a, b) = two_workers();
    let sql =
        "SELECT sum(n) AS n FROM (SELECT count(*) AS n FROM 'rows/' GROUP BY floor(random() * 9))";
    let client = rig.hold(sql, &a, &b);
    a.signal(SIGKILL);
    rig.scheduler.says("was lost");
    b.signal(SIGCONT);
    assert_eq!(client.finish().quiet(), "n\n2000\n");
    assert_eq!(rig.job_states(), ["succeeded"]);
    assert_eq!(rig.states(0, &a), ["succeeded"]);
    assert_eq!(rig.states(0, &b), ["succeeded", "cancelled", "succeeded"]);
}

#[test]
fn a_frozen_worker_is_noticed_and_joins_again_when_it_thaws() {
    let (rig, a, b) = two_workers();
    let frozen = Instant::now();
    let client = rig.hold(QUERY, &a, &b);
    rig.scheduler.says(&format!("{} was lost", b.address));
    assert!(frozen.elapsed() < NOTICED_WITHIN);
    assert_eq!(client.finish().quiet(), answer());
    assert_eq!((rig.states(0, &b), rig.attempts().len()), (vec!["lost".into()], 7));

    b.signal(SIGCONT);
    rig.scheduler.says(&format!("{} has joined", b.address));
    assert_eq!(rig.start(QUERY).finish().quiet(), answer());
    assert_eq!(rig.states(1, &b), ["succeeded"]);
}

#[test]
fn a_result_that_is_lost_before_it_is_fetched_is_made_again() {
    let (rig, a, b) = two_workers();
    let client = rig.hold("SELECT v FROM 'rows/' WHERE k = 7", &a, &b);
    client.signal(SIGSTOP);
    b.signal(SIGCONT);
    wait_until("both tasks have ended", || rig.states(0, &b) == ["succeeded"]);
    a.signal(SIGKILL);
    client.signal(SIGCONT);
    let out = client.finish().quiet();
    let values: Vec<i64> = out.lines().skip(1).map(|line| line.parse().unwrap()).collect();
    assert_eq!(values, Vec::from_iter((7..2000).step_by(50)));
    assert_eq!(rig.states(0, &b), ["succeeded"; 2]);
}

#[test]
fn a_worker_that_joins_during_a_job_gets_its_tasks() {
    let (rig, a, b) = two_workers();
    let client = rig.hold(QUERY, &a, &b);
    let late = rig.worker();
    b.signal(SIGKILL);
    assert_eq!(client.finish().quiet(), answer());
    assert_eq!(rig.states(1, &late), ["succeeded"]);
}

#[test]
fn a_draining_worker_takes_no_task_and_stays_until_its_rows_are_read() {
    let (rig, a, b) = two_workers();
    let client = rig.hold(QUERY, &a, &b);
    a.signal(SIGTERM);
    rig.scheduler.says("is draining");
    b.signal(SIGCONT);
    assert_eq!(client.finish().quiet(), answer());
    assert_eq!(rig.attempts().len(), 6);
    assert_eq!(rig.attempts().iter().filter(|attempt| attempt.worker == a.address).count(), 1);
    assert_eq!(a.process.wait().status, Some(0));
}

#[test]
fn a_slow_task_is_tried_on_another_worker_and_counts_once() {
    let (rig, a, b) = two_workers();
    b.signal(SIGSTOP);
    let client = rig.start(&format!("SET cluster.speculation = true; {QUERY}"));
    assert_eq!(client.finish().quiet(), answer());
    assert_eq!(rig.states(0, &b), ["cancelled"]);
    for stage in 0..3 {
        assert_eq!(rig.states(stage, &a), ["succeeded"; 2]);
    }
    assert_eq!(rig.jobs(&[])[0][5], "6");
}

#[test]
fn clients_are_told_of_a_frozen_scheduler() {
    let (rig, a, b) = two_workers();
    let client = rig.hold(QUERY, &a, &b);
    rig.scheduler.signal(SIGSTOP);
    let (frozen, newcomer) = (Instant::now(), rig.start(QUERY));
    newcomer.finish().fails(1, &["cannot reach the scheduler at"]);
    assert!(frozen.elapsed() < NOTICED_WITHIN);
    let ended = client.finish();
    assert!(
        ended.status == Some(1) && ended.messages.contains("cannot reach the scheduler"),
        "{ended:?}"
    );
}

#[test]
fn an_error_of_the_query_is_told_once_and_not_retried() {
    let (rig, _a, _b) = two_workers();
    let failed = rig.start("SELECT sum(1 / (v - 1500)) FROM 'rows/'").finish();
    assert_eq!(failed.messages.matches("division by zero").count(), 1);
    failed.fails(1, &["division by zero"]);
    let states: Vec<_> = rig.attempts().into_iter().map(|attempt| attempt.state).collect();
    assert_eq!((states.len(), states[1].as_str()), (2, "failed"));
    assert_eq!(rig.jobs(&[])[0][8], "division by zero");
}

#[test]
fn a_task_that_crashes_its_worker_fails_its_job_and_spares_the_others() {
    let rig = Rig::new();
    let crashing = rig.worker();
    let client = rig.start(ENDLESS);
    let idle = ticks(&crashing);
    wait_until("the task runs", || ticks(&crashing) > idle + 50);
    let spared = rig.worker();
    crashing.signal(SIGABRT);
    client.finish().fails(1, &["a task crashed the worker at", &crashing.address, "SIGABRT"]);
    assert!(rig.attempts().iter().all(|attempt| attempt.worker != spared.address));
    assert_eq!(crashing.process.wait().status, None);
    assert_eq!(rig.start(QUERY).finish().quiet(), answer());
}

fn ticks(worker: &Daemon) -> u64 {
    super::rig::ticks(&worker.process.child.id().to_string())
}

/// Requires that `stop` ends a job that keeps both workers busy, and gives how its client ended.
fn stopped_by(stop: impl FnOnce(&Rig, &mut Running)) -> Outcome {
    let (rig, a, b) = two_workers();
    let mut client = rig.start(
        "SET planner.reorder_joins = false; SET datafusion.optimizer.join_reordering = false;
         SELECT max(md5(concat(value, v))) FROM range(3000000), 'rows/'",
    );
    let is_busy = |worker| {
        rig.attempts().iter().any(|attempt| attempt.worker == worker && attempt.state == "running")
    };
    wait_until("both workers compute", || {
        [&a, &b].iter().all(|worker| ticks(worker) > 50 && is_busy(worker.address.clone()))
    });
    stop(&rig, &mut client);
    wait_until("the job is cancelled", || rig.job_states() == ["cancelled"]);
    wait_until("both workers rest", || {
        let before = [ticks(&a), ticks(&b)];
        std::thread::sleep(Duration::from_millis(300));
        before == [ticks(&a), ticks(&b)]
    });
    client.wait()
}

#[test]
fn ctrl_c_cancels_the_job_on_every_worker() {
    assert_eq!(stopped_by(|_, client| client.interrupt()).status, Some(130));
}

#[test]
fn a_killed_client_takes_its_job_along() {
    assert_eq!(stopped_by(|_, client| client.child.kill().unwrap()).status, None);
}

#[test]
fn a_job_can_be_killed_from_elsewhere() {
    let ended = stopped_by(|rig, _| {
        let job = &rig.jobs(&[])[0][0];
        Outcome::of(&mut rig.client(&["jobs", "kill", job])).quiet();
        Outcome::of(&mut rig.client(&["jobs", "kill", job])).fails(1, &["no job", job]);
    });
    ended.fails(1, &["the job was killed"]);
}

//! How an action becomes jobs of stages.

use pelton::{Session, Wait};

use super::faults::note;
use super::{cluster, contents, everywhere};

/// For each job so far, the inputs of each of its stages.
fn outlines(session: &Session) -> Vec<Vec<Vec<usize>>> {
    let jobs = session.jobs().wait().unwrap().into_iter();
    jobs.map(|job| job.stages.into_iter().map(|stage| stage.inputs).collect()).collect()
}

#[test]
fn an_action_is_one_job_and_the_next_has_only_the_stages_that_lack_rows() {
    let session = cluster();
    let sums = session.range(0..100).map(|n| (n % 10, n)).reduce_by_key(|a, b| a + b);
    let by_parity = sums.map(|(key, sum)| (key % 2, sum)).reduce_by_key(|a, b| a + b);
    assert_eq!(contents(by_parity), [(0, 2450), (1, 2500)]);
    assert_eq!(outlines(&session), [vec![vec![], vec![0], vec![1]]]);
    assert_eq!(sums.count().unwrap(), 10);
    assert_eq!(outlines(&session)[1..], [vec![Vec::<usize>::new()]]);
}

#[test]
fn rows_that_two_stages_read_are_made_once() {
    everywhere(|session| {
        let log = tempfile::NamedTempFile::new().unwrap();
        let noted = session.range(0..20).map_with(log.path().to_owned(), |log, n| {
            note(log, "made");
            n
        });
        let shared = noted.cache();
        let counts = shared.map(|n| (n % 2, 1_u64)).reduce_by_key(|a, b| a + b);
        let sums = shared.map(|n| (n % 2, n)).reduce_by_key(|a, b| a + b);
        assert_eq!(contents(counts.union(&sums)), [(0, 10), (0, 90), (1, 10), (1, 100)]);
        assert_eq!(std::fs::read_to_string(log).unwrap().lines().count(), 20);
    });
}

#[test]
fn a_long_lineage_takes_several_jobs() {
    let session = cluster();
    let mut pairs = session.range(0..4).map(|n| (n, 0_u64));
    for _ in 0..20 {
        pairs = pairs.map(|(key, round)| ((key + 1) % 4, round + 1)).reduce_by_key(|a, b| a + b);
    }
    assert_eq!(contents(pairs), [(0, 20), (1, 20), (2, 20), (3, 20)]);
    assert_eq!(Vec::from_iter(outlines(&session).iter().map(Vec::len)), [5, 16]);
}

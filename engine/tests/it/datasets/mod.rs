//! Datasets, on threads and on a cluster.

mod faults;
mod files;
mod jobs;
mod operations;
mod sharing;
mod with_sql;

use pelton::{Data, Dataset, GpuMode, Session};

use crate::support::{for_closures, on_cluster, session};

fn cluster() -> Session {
    for_closures(on_cluster(GpuMode::Off))
}

fn everywhere(test: impl Fn(&Session)) {
    test(&session(GpuMode::Off));
    test(&cluster());
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

fn contents<T: Data + Ord>(dataset: Dataset<T>) -> Vec<T> {
    sorted(dataset.collect().unwrap())
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: pelton::Result<T>, part: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(part), "{message}");
}

//! Decides, from the real sizes of a stage's inputs, which of their buckets each of its tasks reads.
//!
//! As planned, task `t` reads buckets `t × width` and the following, one for each of its partitions. Any task
//! can take any of those, as long as the bucket goes to the same partition. A bucket that is split is
//! divided by the tasks that made it, on one side of a join, and read whole on the others.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::protocol::Source;

/// A larger side is never read by every task.
const MOST_BROADCAST_BYTES: u64 = 64 << 20;
/// Each partition asks for every bucket of its own from each task of that side.
const MOST_BROADCAST_FETCHES: usize = 256;

/// What a stage's plan allows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Freedom {
    /// The stages of which each task reads a share.
    pub divided: Vec<usize>,
    /// Whether the shares are ranges of a sort, and not buckets.
    pub by_range: bool,
    /// Those of them whose rows it takes one by one, whatever other rows have the same key.
    pub splittable: Vec<usize>,
    /// A task with less is not worth starting.
    pub least_bytes: u64,
}

/// What a stage has given.
#[derive(Clone, Debug, Default)]
pub struct Sizes {
    pub by_bucket: Vec<u64>,
    pub by_task: Vec<u64>,
}

impl Sizes {
    /// Takes the bytes in each bucket of one more task.
    pub fn add(&mut self, buckets: &[u64]) {
        self.by_bucket.resize(self.by_bucket.len().max(buckets.len()), 0);
        self.by_bucket
            .iter_mut()
            .zip(buckets)
            .for_each(|(all, own)| *all = all.saturating_add(*own));
        self.by_task.push(sum(buckets));
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Adaptation {
    AsPlanned,
    /// For each task, the tasks whose buckets it reads.
    Merged(Vec<Range<usize>>),
    Skewed {
        stage: usize,
        buckets: Vec<usize>,
    },
    /// Every bucket of this stage is split.
    Broadcast {
        stage: usize,
    },
}

/// What one task of an adapted stage reads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    task: usize,
    tasks: usize,
    /// The tasks whose shares it reads.
    pub(super) owned: Range<usize>,
    split: Option<(usize, Option<Vec<usize>>)>,
}

impl Freedom {
    /// `inputs` are those of `divided`.
    pub fn adapt(&self, tasks: usize, inputs: &[&Sizes]) -> Adaptation {
        if let (true, [sorted]) = (self.by_range, inputs) {
            return self.merge(vec![sum(&sorted.by_task) / tasks as u64; tasks]);
        }
        let buckets = inputs.iter().map(|own| own.by_bucket.len()).max().unwrap_or(0);
        if buckets < tasks || inputs.iter().any(|own| own.by_bucket.len() != buckets) {
            return Adaptation::AsPlanned;
        }
        let in_all = |bucket| {
            inputs.iter().fold(0, |sum: u64, own| sum.saturating_add(own.by_bucket[bucket]))
        };
        let all = Vec::from_iter((0..buckets).map(in_all));
        let sides =
            self.divided.iter().zip(inputs).filter(|(stage, _)| self.splittable.contains(stage));
        let mut sides = Vec::from_iter(sides);
        sides.sort_by_key(|(_, own)| std::cmp::Reverse(sum(&own.by_task)));
        let split =
            sides.into_iter().find_map(|(&stage, own)| self.split(stage, own, &all, tasks, inputs));
        split.unwrap_or_else(|| {
            self.merge(all.chunks(buckets / tasks).take(tasks).map(sum).collect())
        })
    }

    fn split(
        &self,
        stage: usize,
        side: &Sizes,
        all: &[u64],
        tasks: usize,
        inputs: &[&Sizes],
    ) -> Option<Adaptation> {
        let (large, total) = (sum(&side.by_task), sum(all));
        let (small, share) = (total.saturating_sub(large), total / tasks as u64);
        let makers = inputs.iter().map(|own| own.by_task.len()).sum::<usize>() - side.by_task.len();
        let is_even =
            side.by_task.len() >= tasks && side.by_task.iter().all(|own| *own / 3 <= share / 2);
        if inputs.len() < 2 || side.by_task.len() < 2 || share < self.least_bytes {
            return None;
        } else if is_even
            && small <= MOST_BROADCAST_BYTES.min(large / 2 / tasks as u64)
            && makers.saturating_mul(tasks) <= MOST_BROADCAST_FETCHES
        {
            return Some(Adaptation::Broadcast { stage });
        }
        let mut sorted = all.to_vec();
        let usual = *sorted.select_nth_unstable((all.len() - 1) / 2).1;
        // One partition of a task reads it, so it is compared with what a partition usually has.
        let is_skewed = |&bucket: &usize| {
            let own = side.by_bucket[bucket];
            own / 2 > usual.max(all[bucket] - own) && own > share / 2
        };
        let buckets = Vec::from_iter((0..all.len()).filter(is_skewed));
        (!buckets.is_empty()).then_some(Adaptation::Skewed { stage, buckets })
    }

    fn merge(&self, by_task: Vec<u64>) -> Adaptation {
        let (mut owned, mut owner, mut bytes) = (vec![0..0; by_task.len()], 0, 0_u64);
        for (task, own) in by_task.into_iter().enumerate() {
            bytes = bytes.saturating_add(own);
            if task == 0 || bytes >= self.least_bytes {
                (owner, bytes) = (task, own);
            }
            owned[owner] = owner..task + 1;
        }
        if owned.iter().any(Range::is_empty) {
            Adaptation::Merged(owned)
        } else {
            Adaptation::AsPlanned
        }
    }
}

fn sum(sizes: &[u64]) -> u64 {
    sizes.iter().fold(0, |sum, own| sum.saturating_add(*own))
}

impl Adaptation {
    pub fn fits(&self, tasks: usize) -> bool {
        !matches!(self, Self::Merged(owned) if owned.len() != tasks || owned.iter().any(|own| own.end > tasks))
    }

    pub fn leaves_idle(&self, task: usize) -> bool {
        matches!(self, Self::Merged(owned) if owned[task].is_empty())
    }

    pub fn reading(&self, task: usize, tasks: usize) -> Option<Reading> {
        let (owned, split) = match self {
            Self::AsPlanned => return None,
            Self::Merged(owned) => (owned[task].clone(), None),
            Self::Skewed { stage, buckets } => {
                (task..task + 1, Some((*stage, Some(buckets.clone()))))
            }
            Self::Broadcast { stage } => (0..0, Some((*stage, None))),
        };
        Some(Reading { task, tasks, owned, split })
    }

    pub fn describe(&self) -> Option<String> {
        Some(match self {
            Self::AsPlanned => return None,
            Self::Merged(_) => "Small partitions were merged".into(),
            Self::Skewed { buckets, .. } => {
                format!("Skewed partitions were split: {}", buckets.len())
            }
            Self::Broadcast { .. } => "A side that turned out small was broadcast".into(),
        })
    }
}

impl Reading {
    /// The buckets that one of `width` partitions reads from each task of a stage.
    pub fn fetches(
        &self,
        stage: usize,
        sources: &[Source],
        partition: usize,
        width: usize,
    ) -> Vec<(Source, Vec<usize>)> {
        let of_tasks =
            |tasks: Range<usize>| Vec::from_iter(tasks.map(|task| task * width + partition));
        let (is_divided, mut split) = match &self.split {
            None => (false, Vec::new()),
            Some((own, buckets)) => {
                (*own == stage, buckets.clone().unwrap_or_else(|| of_tasks(0..self.tasks)))
            }
        };
        split.retain(|bucket| bucket % width == partition);
        let mut whole = of_tasks(self.owned.clone());
        whole.retain(|bucket| !split.contains(bucket));
        let mut fetches = Vec::new();
        for (at, source) in sources.iter().enumerate() {
            let shared =
                split.iter().filter(|_| !is_divided || at % self.tasks.max(1) == self.task);
            let buckets = Vec::from_iter(whole.iter().chain(shared).copied());
            fetches.extend((!buckets.is_empty()).then(|| (source.clone(), buckets)));
        }
        fetches
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(by_bucket: &[u64], tasks: usize) -> Sizes {
        Sizes { by_bucket: by_bucket.into(), by_task: vec![sum(by_bucket) / tasks as u64; tasks] }
    }

    #[test]
    fn each_row_of_the_split_side_is_read_once_and_meets_all_of_its_bucket() {
        let freedom =
            Freedom { divided: vec![0, 1], by_range: false, splittable: vec![1], least_bytes: 100 };
        let merged = Adaptation::Merged(vec![0..2, 0..0, 2..3]);
        for (left, right, expected) in [
            ([500; 6], [500; 6], Adaptation::AsPlanned),
            ([1; 6], [20; 6], merged),
            ([1; 6], [500; 6], Adaptation::Broadcast { stage: 1 }),
            (
                [300; 6],
                [300, 300, 300, 4000, 300, 300],
                Adaptation::Skewed { stage: 1, buckets: vec![3] },
            ),
            ([300, 300, 300, 4000, 300, 300], [300; 6], Adaptation::AsPlanned),
        ] {
            let adaptation = freedom.adapt(3, &[&sizes(&left, 3), &sizes(&right, 3)]);
            assert_eq!(adaptation, expected);
            let source = |run| Source { worker: String::new(), address: String::new(), run };
            let (sources, mut all) = ([1, 2, 3].map(source), Vec::new());
            for (task, partition) in (0..3).flat_map(|task| [(task, 0), (task, 1)]) {
                let Some(reading) = adaptation.reading(task, 3) else { continue };
                let other = reading.fetches(0, &sources, partition, 2);
                for (source, buckets) in reading.fetches(1, &sources, partition, 2) {
                    for bucket in buckets {
                        assert_eq!(
                            other.iter().filter(|(_, own)| own.contains(&bucket)).count(),
                            3
                        );
                        all.push((bucket, source.run));
                    }
                }
            }
            all.sort_unstable();
            let each = (0..6).flat_map(|bucket| [1, 2, 3].map(|run| (bucket, run)));
            assert!(expected == Adaptation::AsPlanned || all.into_iter().eq(each));
        }
    }
}

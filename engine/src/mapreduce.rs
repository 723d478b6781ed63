//! Hadoop Streaming jobs, as a flow of a map stage and a reduce stage.

use std::collections::BTreeMap;

use pelton_base::{Error, Result};
use pelton_cluster::protocol::Amount;
use pelton_io::commit::WriteMode;
use pelton_io::write::{Naming, PartsWrite};
use pelton_io::{Reading, Split};

use crate::flow;
use crate::flow::{Flow, Read, Wiring};
use crate::session::{Job, Session};
use crate::steps::{BuiltIn, Entry, Ledger, State, check_partitions};
use crate::streaming::settings::Settings;
use crate::streaming::spec::{MapInput, Spec};
use crate::streaming::{StreamingJob, inputs, shipping};
use crate::task::Part;

/// What a job's tasks have reported.
#[derive(Debug, Default)]
pub struct Counters {
    /// By group and name.
    pub counts: BTreeMap<(String, String), i64>,
    /// The last of each task that gave one.
    pub statuses: BTreeMap<String, String>,
}

impl StreamingJob {
    /// Runs it, and commits its output.
    pub async fn run(self, session: &Session) -> Result<Counters> {
        session.run(|job| async move { self.run_in(&job).await }).await
    }

    async fn run_in(self, job: &Job) -> Result<Counters> {
        let (runtime, ledger) = (job.state.runtime_env(), Ledger::new());
        let mut settings = Settings::new(&self.settings)?;
        let mut spec = Spec::new(&self, &settings, ledger.id)?;
        let naming = Naming::Hadoop { keeps_empty: !self.lazy_output };
        let how = (WriteMode::Error, naming);
        let write = PartsWrite::new(&self.output, how, settings.output_codec()?, runtime).await?;
        let splits = self.splits(job, &settings).await?;
        let artifact = shipping::pack(&self.files, &self.archives, &job.state).await?;
        settings.describe(&self, splits.len(), spec.reducers);
        spec.environment = [settings.environment(), self.environment].concat();
        spec.shipped = artifact.as_ref().map(|artifact| artifact.hash.clone());
        let state = State { artifacts: Vec::from_iter(artifact), ..State::of(&spec)? };

        let step = |name, own, input: &Flow, attempts| {
            let code = (Entry::BuiltIn(own), state.clone());
            let mut flow = Flow::step(name, code, &[input], Wiring::Same)?;
            flow.attempts = settings.number(attempts)?.unwrap_or(flow.attempts).max(1);
            Ok::<_, Error>(flow)
        };
        let mut last =
            step("mapper", BuiltIn::Mapper, &Flow::source(splits), "mapreduce.map.maxattempts")?;
        if spec.reducers > 0 {
            let runs = last.keep(Read::Runs(spec.reducers));
            last = step("reducer", BuiltIn::Reducer, &runs, "mapreduce.reduce.maxattempts")?;
        }
        flow::write_parts(job, &last, write).await?;
        Ok(Counters::of(&ledger))
    }

    /// A mapper reads one piece of one file.
    async fn splits(&self, job: &Job, settings: &Settings) -> Result<Vec<Vec<Part>>> {
        let (runtime, mut files) = (job.state.runtime_env(), Vec::new());
        for path in self.inputs.iter().flat_map(|list| inputs::paths(list)) {
            files.extend(Split::list_any(&inputs::choices(path), Reading::Lines, runtime).await?);
        }
        let maps = match settings.number::<usize>("mapreduce.job.maps")? {
            Some(maps) => maps.max(1),
            None => flow::parallelism(job).await?,
        };
        let least = settings.number("mapreduce.input.fileinputformat.split.minsize")?;
        let most = settings.number("mapreduce.input.fileinputformat.split.maxsize")?;
        let size =
            Split::size_for(&files, maps).min(most.unwrap_or(u64::MAX)).max(least.unwrap_or(0));
        let all: u64 = files.iter().map(Split::bytes).sum();
        check_partitions((all / size.max(1)).max(1) as usize)?;
        let mut splits = Vec::new();
        for file in files {
            for split in file.divide(size.max(1), runtime)? {
                let input =
                    MapInput { url: split.url(), start: split.range.start, length: split.bytes() };
                splits.push(vec![Part::Block(State::of(&input)?.bytes), Part::File(split)]);
            }
        }
        Ok(splits)
    }
}

impl Counters {
    fn of(ledger: &Ledger) -> Self {
        let mut counters = Self::default();
        for tally in ledger.tallies() {
            match (tally.amount, tally.name.split_once(',')) {
                (Amount::Whole(count), Some((group, name))) => {
                    let sum = counters.counts.entry((group.into(), name.into())).or_default();
                    *sum = sum.saturating_add(count);
                }
                (Amount::Status(status), _) => _ = counters.statuses.insert(tally.name, status),
                _ => {}
            }
        }
        counters
    }
}

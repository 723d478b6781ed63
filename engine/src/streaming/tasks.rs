//! What a map task and a reduce task do.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use bytes::Bytes;
use pelton_base::Error;
use pelton_cluster::protocol::{Amount, Origin};

use super::aggregate::aggregate;
use super::fields::{Fields, lines, with_plain_breaks, write_pair};
use super::records::{Record, merge};
use super::settings::variables;
use super::shipping::Workplace;
use super::sorter::sort;
use super::spec::{MapInput, Spec, Tool};
use crate::steps::{Block, Call, Command, Items, OrStop, Piped, Scope};

/// Hadoop fails a job that has more than 120.
const MAX_COUNTERS: usize = 10_000;
const FRAMEWORK: &str = "Map-Reduce Framework";

pub(crate) fn map(call: &mut Call, spec: Spec) -> Items<Block> {
    let mut blocks = call.input::<Bytes>();
    let Some(input) = blocks.next() else { return Box::new(std::iter::empty()) };
    let input = postcard::from_bytes(&input).map_err(|cause| Error::unsendable("a split", cause));
    let task = Task::new(call, spec, Some(input.or_stop()));
    let spec = &task.spec;
    let text: Items<Bytes> = match (&spec.input_fields, &spec.mapper) {
        (Some(pairs), Tool::Command(..)) => rejoined(blocks, pairs, &spec.map_input_separator),
        _ => Box::new(blocks.map(with_plain_breaks)),
    };
    let text = task.through("mapper", &spec.mapper, task.counted("Map input records", text));
    let text = task.counted("Map output records", text);
    let fields = spec.input_fields.as_ref().filter(|_| spec.mapper == Tool::Identity);
    let fields = fields.unwrap_or(&spec.map_output);
    if spec.reducers == 0 {
        return Box::new(rejoined(text, fields, &spec.output_separator).map(|block| (0, block)));
    }
    let mut sorted = sort(text, fields, spec, &task.scope).peekable();
    if spec.combiner == Tool::Identity || sorted.peek().is_none() {
        return Box::new(sorted);
    }
    let text = as_lines(Box::new(sorted.map(|(_, block)| block)), &spec.reduce_input_separator);
    let combined =
        task.counted("Combine output records", task.through("combiner", &spec.combiner, text));
    sort(combined, &spec.reduce_output, spec, &task.scope)
}

pub(crate) fn reduce(call: &mut Call, spec: Spec) -> Items<Block> {
    let mut records = merge(call.inputs().collect(), &call.scope).peekable();
    let task = Task::new(call, spec, None);
    let spec = &task.spec;
    let output = match &spec.reducer {
        // Hadoop drops what a reducer without input writes.
        _ if records.peek().is_none() => Box::new(records),
        Tool::Identity => as_lines(Box::new(records), &spec.output_separator),
        Tool::Aggregate => {
            aggregate(Box::new(records), spec.output_separator.clone(), spec.most_unique_values)
        }
        command @ Tool::Command(..) => {
            let text = as_lines(Box::new(records), &spec.reduce_input_separator);
            let text = task.through("reducer", command, task.counted("Reduce input records", text));
            rejoined(text, &spec.reduce_output, &spec.output_separator)
        }
    };
    Box::new(task.counted("Reduce output records", output).map(|block| (0, block)))
}

fn rejoined(text: Items<Bytes>, fields: &Fields, separator: &[u8]) -> Items<Bytes> {
    let (fields, separator) = (fields.clone(), separator.to_vec());
    Box::new(text.map(move |block| fields.rejoin(&block, &separator)))
}

fn as_lines(records: Items<Bytes>, separator: &[u8]) -> Items<Bytes> {
    let separator = separator.to_vec();
    Box::new(records.map(move |block| {
        let mut text = Vec::with_capacity(block.len());
        Record::all(&block)
            .for_each(|pair| write_pair(&mut text, pair.key, &separator, pair.value));
        text.into()
    }))
}

fn count_lines(block: &[u8]) -> usize {
    match memchr::memchr(b'\r', block) {
        None if block.ends_with(b"\n") => memchr::memchr_iter(b'\n', block).count(),
        _ => lines(block).count(),
    }
}

struct Task {
    spec: Spec,
    scope: Rc<Scope>,
    origin: Origin,
    /// Such as `m_000003`.
    name: String,
    input: Option<MapInput>,
    counters: RefCell<HashMap<String, Rc<Cell<i64>>>>,
    status: RefCell<Option<Rc<RefCell<String>>>>,
}

impl Task {
    fn new(call: &Call, spec: Spec, input: Option<MapInput>) -> Rc<Self> {
        let name = format!("{}_{:06}", if input.is_some() { 'm' } else { 'r' }, call.partition);
        let (scope, origin, (counters, status)) =
            (Rc::clone(&call.scope), call.origin(), Default::default());
        Rc::new(Self { spec, scope, origin, name, input, counters, status })
    }

    /// `name` is a group, a comma and a counter.
    fn counter(&self, name: &str) -> Rc<Cell<i64>> {
        let mut counters = self.counters.borrow_mut();
        if let Some(known) = counters.get(name) {
            return Rc::clone(known);
        } else if counters.len() == MAX_COUNTERS {
            crate::steps::stop(Error::failed(format!("a task can have {MAX_COUNTERS} counters")));
        }
        let count = Rc::clone(counters.entry(name.into()).or_default());
        let shared = Rc::clone(&count);
        self.scope
            .tally(self.spec.id, name.into(), self.origin, move || Amount::Whole(shared.get()));
        count
    }

    fn counted(&self, name: &str, text: Items<Bytes>) -> Items<Bytes> {
        let count = self.counter(&format!("{FRAMEWORK},{name}"));
        Box::new(text.inspect(move |block| count.set(count.get() + count_lines(block) as i64)))
    }

    /// Gives `None` for a line of standard error that is no report.
    fn hear(&self, line: &[u8]) -> Option<()> {
        let report = std::str::from_utf8(line).ok()?.strip_prefix(&self.spec.reporter_prefix)?;
        if let Some(status) = report.strip_prefix("status:") {
            tracing::info!("{}: {}", self.name, status.trim());
            let mut latest = self.status.borrow_mut();
            let latest = latest.get_or_insert_with(|| {
                let text = Rc::<RefCell<String>>::default();
                let (shared, name) = (Rc::clone(&text), self.name.clone());
                self.scope
                    .tally(self.spec.id, name, self.origin, move || Amount::Status(shared.take()));
                text
            });
            latest.replace(status.trim().into());
            return Some(());
        }
        let (name, amount) = report.strip_prefix("counter:")?.trim().rsplit_once(',')?;
        let amount = amount.parse().ok().filter(|_| name.matches(',').count() == 1)?;
        self.counter(name).update(|count| count.saturating_add(amount));
        Some(())
    }

    fn through(self: &Rc<Self>, role: &str, tool: &Tool, input: Items<Bytes>) -> Items<Bytes> {
        let (Tool::Command(text, words), Self { spec, scope, .. }) = (tool, self.as_ref()) else {
            return input;
        };
        let shipped = spec.shipped.as_ref().map(|hash| scope.artifact(hash));
        let workplace = shipped.map(|files| Workplace::new(&files, &scope.setup.scratch).or_stop());
        let home = Some(spec.home.as_path()).filter(|home| home.is_dir());
        let folder = workplace.as_ref().map(Workplace::path).or(home);
        let mut process = std::process::Command::new(find_program(&words[0], folder, home));
        process.args(&words[1..]).envs(spec.environment.clone()).envs(self.environment());
        process.current_dir(folder.unwrap_or(Path::new(".")));
        let this = Rc::clone(self);
        let command = Command {
            process,
            title: match &self.input {
                Some(input) => format!("the {role} '{text}' on {}", input.url),
                None => format!("the {role} '{text}' of part {}", self.origin.1),
            },
            timeout: spec.timeout,
            ignores_status: spec.ignores_status,
            listener: Box::new(move |line| {
                let _as_long_as_it_runs = &workplace;
                this.hear(line).is_some()
            }),
        };
        Box::new(Piped::start(command, input, scope))
    }

    fn environment(&self) -> impl Iterator<Item = (String, String)> {
        let job = format!("pelton{}_0001", self.spec.id as u32);
        let mut facts = vec![
            ("job.id", format!("job_{job}")),
            ("task.id", format!("task_{job}_{}", self.name)),
            (
                "task.attempt.id",
                format!("attempt_{job}_{}_{}", self.name, self.scope.setup.attempt),
            ),
            ("task.ismap", self.input.is_some().to_string()),
            ("task.partition", self.origin.1.to_string()),
        ];
        if let Some(MapInput { url, start, length }) = &self.input {
            facts.push(("map.input.file", url.clone()));
            facts.extend([
                ("map.input.start", start.to_string()),
                ("map.input.length", length.to_string()),
            ]);
        }
        facts.into_iter().flat_map(|(key, value)| variables(&format!("mapreduce.{key}"), &value))
    }
}

/// In the task's folder first, as in Hadoop. A path that is not shipped starts where the client is.
fn find_program(name: &str, folder: Option<&Path>, home: Option<&Path>) -> std::path::PathBuf {
    let places = [folder, home.filter(|_| name.contains('/'))].into_iter().flatten();
    places.map(|place| place.join(name)).find(|path| path.is_file()).unwrap_or_else(|| name.into())
}

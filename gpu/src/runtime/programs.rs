//! The programs of one context, each built once and kept in memory and on disk.
//!
//! NVIDIA's driver builds one program at a time in a process, and takes 60 ms even for an empty one.
//! So several can be built as one. Each is still found by its own source.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::binaries::Binaries;
use super::compilers::{Compilers, Urgency};
use super::context::Context;
use super::program::{Program, options};
use crate::error::Result;

/// Past this many programs in memory, the half that was used longest ago is dropped.
const MAX_PROGRAMS: usize = 8192;

/// OpenCL C to build.
pub trait ProgramSource {
    /// A text that no other program has.
    fn key(&self) -> &str;
    /// All of it.
    fn whole(&self) -> Cow<'_, str>;
}

impl<T: AsRef<str> + ?Sized> ProgramSource for T {
    fn key(&self) -> &str {
        self.as_ref()
    }

    fn whole(&self) -> Cow<'_, str> {
        self.as_ref().into()
    }
}

/// Locked while its program builds.
type Entry = Arc<Mutex<Option<Program>>>;

struct Known {
    entry: Entry,
    used: Instant,
    /// What it has cost to do without it.
    missed: u64,
}

pub(super) struct Programs {
    /// By their keys, or a joint one by its name on disk.
    entries: Mutex<HashMap<Box<str>, Known>>,
    pub disk: Option<Binaries>,
    pub compilers: Compilers,
}

fn name_of(context: &Context, source: &str) -> String {
    Binaries::name(&context.info, &options(context).to_string_lossy(), source)
}

/// Of the entry that holds a joint program's name, and the prefix of this part.
fn name_of_part(context: &Context, source: &str) -> String {
    name_of(context, &format!("a part:\n{source}"))
}

impl Programs {
    pub fn new(disk: Option<Binaries>) -> Self {
        Self { entries: Mutex::default(), disk, compilers: Compilers::default() }
    }

    /// The program if it need not be compiled. It waits for one that another thread is compiling.
    pub fn find(&self, context: &Context, source: &impl ProgramSource) -> Option<Program> {
        self.found(context, source, &mut self.entry(source.key()).lock())
    }

    /// The same without waiting. One that has been missed is not looked for on disk again.
    pub fn find_at_once(&self, context: &Context, source: &impl ProgramSource) -> Option<Program> {
        let (entry, missed) = self.with(source.key(), |known| (known.entry.clone(), known.missed));
        let mut entry = entry.try_lock()?;
        if missed > 0 { entry.clone() } else { self.found(context, source, &mut entry) }
    }

    /// See [`Device::count_missed`](super::Device::count_missed).
    pub fn count_missed(&self, key: &str, cost: u64, most: u64) -> Option<u64> {
        self.with(key, |known| {
            let sum = known.missed.checked_add(cost).filter(|sum| *sum <= most)?;
            Some(std::mem::replace(&mut known.missed, sum))
        })
    }

    /// Whether it is in memory now.
    pub fn is_ready(&self, key: &str) -> bool {
        self.entry(key).try_lock().is_some_and(|entry| entry.is_some())
    }

    /// The program, and how long it took to compile.
    pub fn get(
        &self,
        context: &Context,
        source: &(impl ProgramSource + ?Sized),
    ) -> Result<(Program, Duration)> {
        let entry = self.entry(source.key());
        let mut entry = entry.lock();
        if let Some(program) = self.found(context, source, &mut entry) {
            return Ok((program, Duration::ZERO));
        }
        let (start, source) = (Instant::now(), source.whole());
        let program = self.build(context, &source, &name_of(context, &source), [], Urgency::Now)?;
        Ok((entry.insert(program).clone(), start.elapsed()))
    }

    /// See [`Device::compile_together`](super::Device::compile_together).
    pub fn compile_together(
        &self,
        context: &Context,
        sources: &[impl ProgramSource],
        join: impl FnOnce(&[(&str, String)]) -> String,
        urgency: Urgency,
    ) -> Result<usize> {
        let entries = Vec::from_iter(sources.iter().map(|source| self.entry(source.key())));
        let (mut parts, mut missing) = (Vec::new(), Vec::new());
        for (source, entry) in sources.iter().zip(&entries) {
            if let Some(mut lock) = entry.try_lock()
                && self.found(context, source, &mut lock).is_none()
            {
                parts.push((source.key(), format!("part{}_", parts.len())));
                missing.push((source, lock));
            }
        }
        if parts.is_empty() {
            return Ok(0);
        }
        let source = join(&parts);
        let name = name_of(context, &source);
        let links = parts.iter().zip(&missing).map(|((_, prefix), (part, _))| {
            (name_of_part(context, &part.whole()), format!("{name} {prefix}"))
        });
        let joint = self.build(context, &source, &name, links, urgency)?;
        for ((_, prefix), (_, mut lock)) in parts.iter().zip(missing) {
            *lock = Some(joint.part(prefix));
        }
        Ok(parts.len())
    }

    fn found(
        &self,
        context: &Context,
        source: &(impl ProgramSource + ?Sized),
        entry: &mut Option<Program>,
    ) -> Option<Program> {
        if entry.is_none() && self.disk.is_some() {
            let source = source.whole();
            let alone = self.load(context, &name_of(context, &source));
            *entry = alone.or_else(|| self.load_part(context, &source));
        }
        entry.clone()
    }

    fn load(&self, context: &Context, name: &str) -> Option<Program> {
        Program::from_binary(context, &self.disk.as_ref()?.load(name)?)
    }

    fn load_part(&self, context: &Context, source: &str) -> Option<Program> {
        let link = self.disk.as_ref()?.load(&name_of_part(context, source))?;
        let (name, prefix) = str::from_utf8(&link).ok()?.split_once(' ')?;
        let joint = self.entry(name);
        let mut joint = joint.lock();
        *joint = joint.take().or_else(|| self.load(context, name));
        Some(joint.as_ref()?.part(prefix))
    }

    /// Compiles a program, and stores it under `name` with the entries that lead to it.
    fn build(
        &self,
        context: &Context,
        source: &str,
        name: &str,
        links: impl IntoIterator<Item = (String, String)>,
        urgency: Urgency,
    ) -> Result<Program> {
        let Some(disk) = &self.disk else { return Program::from_source(context, source) };
        let (program, binary) = self.compilers.compile(context, source, urgency)?;
        if let Some(binary) = binary {
            let store = || {
                disk.store(name, &binary)?;
                links
                    .into_iter()
                    .try_for_each(|(name, link)| disk.store(&name, link.as_bytes()))?;
                disk.trim()
            };
            if let Err(error) = store() {
                tracing::debug!("a program was not cached in {}: {error}", disk.folder.display());
            }
        }
        Ok(program)
    }

    fn entry(&self, key: &str) -> Entry {
        self.with(key, |known| known.entry.clone())
    }

    fn with<T>(&self, key: &str, look: impl FnOnce(&mut Known) -> T) -> T {
        let (mut entries, used) = (self.entries.lock(), Instant::now());
        if let Some(known) = entries.get_mut(key) {
            known.used = used;
            return look(known);
        }
        if entries.len() >= MAX_PROGRAMS {
            let mut uses: Vec<Instant> = entries.values().map(|known| known.used).collect();
            let median = *uses.select_nth_unstable(MAX_PROGRAMS / 2).1;
            entries.retain(|_, known| known.used > median);
        }
        look(entries.entry(key.into()).or_insert(Known {
            entry: Entry::default(),
            used,
            missed: 0,
        }))
    }
}

//! The programs of one context, each built once and kept in memory and on disk.
//!
//! NVIDIA's driver builds one program at a time in a process, and takes 60 ms even for an empty one.
//! So several can be built as one. Each is still found by its own source.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::binaries::Binaries;
use super::compilers::Compilers;
use super::context::Context;
use super::program::{Program, options};
use crate::error::Result;

/// Past this many programs in memory, the half that was used longest ago is dropped.
const MAX_PROGRAMS: usize = 2048;

/// Locked while its program builds.
type Entry = Arc<Mutex<Option<Program>>>;

pub(super) struct Programs {
    /// By their source, or a joint one by its name on disk. Each has its last use.
    entries: Mutex<HashMap<Box<str>, (Entry, Instant)>>,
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
    pub fn find(&self, context: &Context, source: &str) -> Option<Program> {
        self.found(context, source, &mut self.entry(source).lock())
    }

    /// Whether it is in memory now.
    pub fn is_ready(&self, source: &str) -> bool {
        self.entry(source).try_lock().is_some_and(|entry| entry.is_some())
    }

    /// The program, and how long it took to compile.
    pub fn get(&self, context: &Context, source: &str) -> Result<(Program, Duration)> {
        let entry = self.entry(source);
        let mut entry = entry.lock();
        if let Some(program) = self.found(context, source, &mut entry) {
            return Ok((program, Duration::ZERO));
        }
        let (start, program) =
            (Instant::now(), self.build(context, source, &name_of(context, source), [])?);
        Ok((entry.insert(program).clone(), start.elapsed()))
    }

    /// See [`Device::compile_together`](super::Device::compile_together).
    pub fn compile_together(
        &self,
        context: &Context,
        sources: &[String],
        join: impl FnOnce(&[(usize, String)]) -> String,
    ) -> Result<usize> {
        let entries = Vec::from_iter(sources.iter().map(|source| self.entry(source)));
        let (mut parts, mut locks) = (Vec::new(), Vec::new());
        for (at, entry) in entries.iter().enumerate() {
            if let Some(mut lock) = entry.try_lock()
                && self.found(context, &sources[at], &mut lock).is_none()
            {
                parts.push((at, format!("part{}_", parts.len())));
                locks.push(lock);
            }
        }
        if parts.is_empty() {
            return Ok(0);
        }
        let source = join(&parts);
        let name = name_of(context, &source);
        let links = parts
            .iter()
            .map(|(at, prefix)| (name_of_part(context, &sources[*at]), format!("{name} {prefix}")));
        let joint = self.build(context, &source, &name, links)?;
        for ((_, prefix), mut lock) in parts.iter().zip(locks) {
            *lock = Some(joint.part(prefix));
        }
        Ok(parts.len())
    }

    fn found(
        &self,
        context: &Context,
        source: &str,
        entry: &mut Option<Program>,
    ) -> Option<Program> {
        if entry.is_none() && self.disk.is_some() {
            let alone = self.load(context, &name_of(context, source));
            *entry = alone.or_else(|| self.load_part(context, source));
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
    ) -> Result<Program> {
        let Some(disk) = &self.disk else { return Program::from_source(context, source) };
        let (program, binary) = self.compilers.compile(context, source)?;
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

    fn entry(&self, source: &str) -> Entry {
        let mut entries = self.entries.lock();
        if let Some((entry, used)) = entries.get_mut(source) {
            *used = Instant::now();
            return entry.clone();
        }
        if entries.len() >= MAX_PROGRAMS {
            let mut uses: Vec<Instant> = entries.values().map(|(_, used)| *used).collect();
            let median = *uses.select_nth_unstable(MAX_PROGRAMS / 2).1;
            entries.retain(|_, (_, used)| *used > median);
        }
        let entry = Entry::default();
        entries.insert(source.into(), (entry.clone(), Instant::now()));
        entry
    }
}

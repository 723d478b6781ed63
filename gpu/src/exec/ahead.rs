//! Writes and compiles a plan's programs before it asks for them.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Instant;

use super::dry_run::{DryRun, Shapes};
use super::history::History;
use super::{Interpret, Job, Profile, Runner};
use crate::codegen;
use crate::column::Batch;
use crate::error::{Error, Result};
use crate::ir::{Literal, Plan};
use crate::runtime::{Device, ProgramSource};
use crate::source::Query;

/// A query cannot be cancelled while it waits for the compiler, so a joint program stays this small.
const MAX_JOINT_BYTES: usize = 64 << 10;

/// The kernels of each program that a plan is likely to need, in the order of their use. It takes no
/// device, and `tables` need only be [shapes](Batch::shape) of what its scans will give.
///
/// Some programs depend on results, as a join's do on the number of its rows. Those are a guess.
pub fn generate(
    plan: &Arc<Plan>,
    tables: &[Batch],
    parameters: &[Option<Literal>],
    profile: &Profile,
) -> Result<Vec<String>> {
    let shapes = |source: usize| tables.get(source).cloned();
    walk(plan, parameters, &shapes, profile, &History::default(), Interpret::Never)
}

fn walk(
    plan: &Arc<Plan>,
    parameters: &[Option<Literal>],
    shapes: Shapes,
    profile: &Profile,
    history: &History,
    interpret: Interpret,
) -> Result<Vec<String>> {
    let target = DryRun::new(profile, shapes, history, interpret);
    let outcome = Runner::new(&target, plan, parameters, 0)?.run(&mut |_| Ok(true));
    match outcome {
        Err(error @ Error::Unsupported(_)) => Err(error),
        // Any other error comes of a guess.
        _ => Ok(target.into_programs()),
    }
}

/// Builds programs, so that [`execute`](crate::execute) finds them ready. Any thread may call it.
pub fn compile(programs: &[String], device: &Device) -> Result<()> {
    compile_joint(programs, device)?;
    let profile = Profile::of(device);
    programs.iter().try_for_each(|kernels| device.program(&profile.source(kernels)).map(drop))
}

/// Builds the first that can share a program, in one for each compiler. Tells how many were new.
fn compile_joint(programs: &[String], device: &Device) -> Result<usize> {
    let (profile, mut bytes) = (Profile::of(device), 0);
    let joinable = programs.iter().filter(|kernels| codegen::can_be_joined(kernels));
    let first = joinable.take_while(|kernels| {
        bytes += kernels.len();
        bytes <= MAX_JOINT_BYTES
    });
    let mut missing =
        Vec::from_iter(first.filter(|own| device.find_program(&profile.source(*own)).is_none()));
    missing.sort_by_key(|kernels| Reverse(kernels.len()));
    let shares = device.idle_compilers().max(1).min(missing.len());
    let compile_share = |&share: &usize| {
        let parts = missing.iter().skip(share).step_by(shares);
        let sources = Vec::from_iter(parts.map(|kernels| profile.source(*kernels)));
        device.compile_together(&sources, |missing| joint_source(&profile, missing))
    };
    side_by_side(&Vec::from_iter(0..shares), compile_share).sum()
}

/// Has other processes compile these while this one goes on, if there are any.
pub(super) fn compile_later(programs: Vec<String>, device: &Device) {
    let (mut programs, profile) = (programs.into_iter().peekable(), Profile::of(device));
    while programs.peek().is_some() {
        let mut bytes = 0;
        let next =
            || programs.next_if(|_| bytes < MAX_JOINT_BYTES / 2).inspect(|own| bytes += own.len());
        let sources = Vec::from_iter(std::iter::from_fn(next).map(|own| profile.source(own)));
        let profile = profile.clone();
        device.compile_later(sources, move |missing| joint_source(&profile, missing));
    }
}

fn joint_source(profile: &Profile, parts: &[(&str, String)]) -> String {
    let renamed = parts.iter().map(|(kernels, prefix)| codegen::renamed(kernels, prefix));
    profile.source(String::from_iter(renamed)).whole().into_owned()
}

/// Compiles each on a thread of its own, or leaves it out if there is none to be had.
pub(crate) fn side_by_side<T: Sync, R: Send>(
    programs: &[T],
    compile: impl Fn(&T) -> R + Sync,
) -> impl Iterator<Item = R> {
    // A driver's compiler expects the stack of a main thread.
    let thread = || thread::Builder::new().stack_size(16 << 20);
    thread::scope(|scope| {
        let threads = programs.iter().flat_map(|own| thread().spawn_scoped(scope, || compile(own)));
        Vec::from_iter(Vec::from_iter(threads).into_iter().flat_map(|own| own.join())).into_iter()
    })
}

/// Compiles what a job is likely to need, from the shapes that its sources expect. It fails silently,
/// since its execution meets any error that matters.
pub fn look_ahead(job: &Job, query: &Query) {
    look_further(job, query, &History::default(), None);
}

/// The same for an execution that has come so far, and now needs these kernels.
pub(super) fn look_further(job: &Job, query: &Query, history: &History, needed: Option<&str>) {
    let (start, device) = (Instant::now(), &query.device);
    let profile = Profile { budget: device.available(), ..Profile::of(device) };
    let shapes = |source: usize| job.sources[source].shape(query);
    let can_interpret = job.interpret != Interpret::Never
        && device.find_program_at_once(&profile.source(&*codegen::INTERPRETER)).is_some();
    let interpret = if can_interpret { job.interpret } else { Interpret::Never };
    let mut programs =
        walk(job.plan, job.parameters, &shapes, &profile, history, interpret).unwrap_or_default();
    if let Some(needed) = needed {
        // If the dry run did not come this way, its later programs are not likely either.
        let at = programs.iter().position(|kernels| kernels == needed).unwrap_or(programs.len());
        programs.drain(..at);
    }
    if query.check_cancelled().is_ok()
        && let Ok(count @ 1..) = compile_joint(&programs, device)
    {
        tracing::debug!("{count} programs compiled ahead in {:.1?}", start.elapsed());
        query.counters.compile_nanos.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
    }
}

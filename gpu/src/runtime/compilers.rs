//! Processes that compile for this one, since NVIDIA's driver compiles one program at a time in each.
//!
//! Each needs a context on the GPU, which takes time and memory. So they start only where much is to be
//! compiled, and end when they are idle. If one fails, this process compiles itself.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::channel;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::context::Context;
use super::discovery::{DeviceInfo, choose};
use super::program::Program;
use crate::error::{Error, Result};

/// How many there are once compiling has taken so long. A driver makes one context at a time.
const PROCESSES: [(Duration, usize); 2] =
    [(Duration::from_millis(800), 3), (Duration::from_secs(4), 6)];
const MOST_PROCESSES: usize = 8;
/// Work that is put off waits so long, since a process that has run one query may be about to end.
const PAUSE: Duration = Duration::from_millis(200);
const MAX_BACKLOG: usize = 1024;
const LONGEST_IDLE: Duration = Duration::from_secs(10);
/// A context takes some hundred megabytes, outside the budget.
const DEVICE_BYTES_EACH: u64 = 8 << 30;
const MAX_MESSAGE_BYTES: u64 = 1 << 30;

static COMMAND: OnceLock<fn() -> Option<Command>> = OnceLock::new();

/// Lets this process have others compile. The command gets a device's index as its last argument, and
/// must pass that to [`compile_for_parent`].
pub fn start_compilers_with(command: fn() -> Option<Command>) {
    COMMAND.get_or_init(|| command);
}

/// Answers each source on standard input with its binary, until there are no more for a while.
pub fn compile_for_parent(device: usize) -> Result<()> {
    let context = Context::shared(&choose(Some(&device.to_string()), true)?)?;
    let (sender, sources) = channel();
    thread::spawn(move || {
        std::iter::from_fn(|| receive(&mut io::stdin()).ok()).try_for_each(|own| sender.send(own))
    });
    let reply = |message: &[u8]| {
        send(&mut io::stdout(), message).map_err(|cause| Error::Input(cause.into()))
    };
    reply(identity(&context.info).as_bytes())?;
    while let Ok(source) = sources.recv_timeout(LONGEST_IDLE) {
        let program = Program::from_source(&context, &String::from_utf8_lossy(&source));
        reply(&program.ok().and_then(|program| program.binary()).unwrap_or_default())?;
    }
    Ok(())
}

fn most_helpers(info: &DeviceInfo) -> usize {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let most = MOST_PROCESSES.min(cores / 2).min((info.memory / DEVICE_BYTES_EACH) as usize);
    COMMAND.get().map_or(0, |_| most)
}

/// The executable or the driver may have been replaced since this process started.
fn identity(info: &DeviceInfo) -> String {
    [env!("CARGO_PKG_VERSION"), &info.name, &info.driver].join("\0")
}

fn send(to: &mut impl Write, message: &[u8]) -> io::Result<()> {
    to.write_all(&(message.len() as u64).to_le_bytes())?;
    to.write_all(message).and_then(|()| to.flush())
}

fn receive(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    from.read_exact(&mut length)?;
    let length = Some(u64::from_le_bytes(length)).filter(|length| *length <= MAX_MESSAGE_BYTES);
    let mut message = vec![0; length.ok_or(io::ErrorKind::InvalidData)? as usize];
    from.read_exact(&mut message).map(|()| message)
}

struct Compiler(Child);

impl Compiler {
    /// Waits until it is ready.
    fn start(mut command: Command, info: &DeviceInfo) -> Option<Self> {
        command.arg(info.index.to_string()).stderr(Stdio::null());
        let mut own = Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?);
        (receive(own.0.stdout.as_mut()?).ok()? == identity(info).as_bytes()).then_some(own)
    }

    fn compile(&mut self, source: &str) -> Option<Vec<u8>> {
        send(self.0.stdin.as_mut()?, source.as_bytes()).ok()?;
        receive(self.0.stdout.as_mut()?).ok()
    }
}

impl Drop for Compiler {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

/// Whether anything waits for a program. If not, this process does not compile it itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Urgency {
    Now,
    Later,
}

type Work = Box<dyn FnOnce() + Send>;

/// This process and its helpers. Cloning shares them.
#[derive(Clone, Default)]
pub(super) struct Compilers(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    idle: Vec<Compiler>,
    /// The helpers that are starting, idle or at work.
    alive: usize,
    /// The programs that are being compiled or wait for that, and those of them in this process.
    programs: usize,
    own: usize,
    /// Since the last helpers ended. Those that failed to start count too, so none is tried twice.
    started: usize,
    spent: Duration,
    /// The work that was put off, and the threads that take it.
    backlog: VecDeque<Work>,
    workers: usize,
}

impl State {
    fn drop_ended(&mut self) {
        let before = self.idle.len();
        self.idle.retain_mut(|own| matches!(own.0.try_wait(), Ok(None)));
        self.alive -= before - self.idle.len();
        if before > 0 && self.alive == 0 {
            (self.started, self.spent) = (0, Duration::ZERO);
        }
    }
}

impl Compilers {
    /// How many more programs could be compiled at once.
    pub fn idle(&self) -> usize {
        let mut state = self.0.0.lock();
        state.drop_ended();
        (1 + state.alive).saturating_sub(state.programs)
    }

    /// Starts the first helpers without waiting to see that they are needed.
    pub fn expect_work(&self, info: &DeviceInfo) {
        self.start(PROCESSES[0].1, info);
    }

    /// Whether there are helpers, or some could be started.
    pub fn can_have_helpers(&self, info: &DeviceInfo) -> bool {
        let state = self.0.0.lock();
        most_helpers(info) > 0 && (state.alive > 0 || state.started == 0)
    }

    pub fn spent(&self) -> Duration {
        self.0.0.lock().spent
    }

    /// Does some compiling once a helper is free for it, or never if there is none.
    pub fn put_off(&self, info: &DeviceInfo, work: Work) {
        let (mut state, most) = (self.0.0.lock(), most_helpers(info));
        if most == 0 || state.backlog.len() >= MAX_BACKLOG {
            return;
        }
        state.backlog.push_back(work);
        if state.workers < most {
            let (this, info) = (self.clone(), info.clone());
            let thread = thread::Builder::new().name("pelton-compiler".into()).stack_size(16 << 20);
            let worker = thread.spawn(move || {
                thread::sleep(PAUSE);
                std::iter::from_fn(|| this.next_work(&info)).for_each(|work| work());
            });
            state.workers += usize::from(worker.is_ok());
        }
    }

    fn next_work(&self, info: &DeviceInfo) -> Option<Work> {
        let wanted = self.change(|state| {
            state.drop_ended();
            if state.backlog.is_empty() { 0 } else { state.workers }
        });
        self.start(wanted, info);
        let mut state = self.0.0.lock();
        self.0.1.wait_while(&mut state, |state| state.idle.is_empty() && state.alive > 0);
        if state.alive == 0 {
            state.backlog.clear();
        }
        let work = state.backlog.pop_front();
        state.workers -= usize::from(work.is_none());
        work
    }

    /// Has the first that is free compile a program, and gives that with its binary.
    pub fn compile(
        &self,
        context: &Context,
        source: &str,
        urgency: Urgency,
    ) -> Result<(Program, Option<Vec<u8>>)> {
        let (start, helper) = (Instant::now(), self.take(urgency));
        let is_own = helper.is_none();
        let binary = helper.and_then(|helper| self.ask(helper, source));
        let outcome = match binary.as_ref().and_then(|own| Program::from_binary(context, own)) {
            Some(program) => Ok((program, binary)),
            None if urgency == Urgency::Later => Err(Error::Cancelled),
            None => Program::from_source(context, source).map(|own| (own.clone(), own.binary())),
        };
        let spent = self.change(|state| {
            state.programs -= 1;
            state.own -= usize::from(is_own);
            state.spent += start.elapsed();
            state.spent
        });
        let wanted = PROCESSES.iter().rfind(|(time, _)| spent >= *time);
        self.start(wanted.map_or(0, |(_, count)| *count), &context.info);
        outcome
    }

    /// Waits for a helper, or for this process to be free.
    fn take(&self, urgency: Urgency) -> Option<Compiler> {
        let mut state = self.0.0.lock();
        state.programs += 1;
        state.drop_ended();
        self.0.1.wait_while(&mut state, |state| {
            state.idle.is_empty() && state.alive > 0 && (state.own > 0 || urgency == Urgency::Later)
        });
        let helper = state.idle.pop();
        state.own += usize::from(helper.is_none());
        helper
    }

    fn ask(&self, mut helper: Compiler, source: &str) -> Option<Vec<u8>> {
        let binary = helper.compile(source);
        self.put_back(binary.is_some().then_some(helper));
        tracing::debug!("another process was asked to compile");
        binary.filter(|binary| !binary.is_empty())
    }

    /// They take turns, so that they also end together.
    fn put_back(&self, helper: Option<Compiler>) {
        self.change(|state| match helper {
            Some(helper) => state.idle.insert(0, helper),
            None => state.alive -= 1,
        });
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let outcome = change(&mut self.0.0.lock());
        self.0.1.notify_all();
        outcome
    }

    fn start(&self, wanted: usize, info: &DeviceInfo) {
        let Some(command) = COMMAND.get() else { return };
        let wanted = wanted.min(most_helpers(info));
        let count = self.change(|state| {
            let count = wanted.saturating_sub(state.started);
            (state.started, state.alive) = (state.started + count, state.alive + count);
            count
        });
        for _ in 0..count {
            let (this, info) = (self.clone(), info.clone());
            let start =
                move || this.put_back(command().and_then(|own| Compiler::start(own, &info)));
            if thread::Builder::new().name("pelton-compiler".into()).spawn(start).is_err() {
                self.put_back(None);
            }
        }
    }
}

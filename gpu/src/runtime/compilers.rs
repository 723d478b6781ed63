//! Processes that compile for this one, since NVIDIA's driver compiles one program at a time in each.
//!
//! Each needs a context on the GPU, which takes time and memory. So they start only once this process
//! has compiled for a while, and end when they are idle. If one fails, this process compiles itself.

use std::io::{self, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::channel;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::context::Context;
use super::discovery::{DeviceInfo, choose};
use super::program::Program;
use crate::error::{Error, Result};

const START_AFTER: Duration = Duration::from_millis(800);
const LONGEST_IDLE: Duration = Duration::from_secs(10);
const MOST_PROCESSES: usize = 6;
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

#[derive(Default)]
pub(super) struct Compilers {
    idle: Arc<Mutex<Vec<Compiler>>>,
    /// By this process, since the last of them ended.
    spent: Mutex<Duration>,
}

impl Compilers {
    pub fn idle(&self) -> usize {
        let mut idle = self.idle.lock();
        let before = idle.len();
        idle.retain_mut(|own| matches!(own.0.try_wait(), Ok(None)));
        if before > 0 && idle.is_empty() {
            *self.spent.lock() = Duration::ZERO;
        }
        idle.len()
    }

    /// The program's binary, if a process is idle and can compile it.
    pub fn compile(&self, source: &str) -> Option<Vec<u8>> {
        let mut compiler = self.idle.lock().pop()?;
        let binary = compiler.compile(source)?;
        // They take turns, so that they also end together.
        self.idle.lock().insert(0, compiler);
        Some(binary).filter(|binary| !binary.is_empty())
    }

    /// Call it when this process has compiled a program itself.
    pub fn note_time(&self, time: Duration, info: &DeviceInfo) {
        let mut spent = self.spent.lock();
        let was_early = *spent < START_AFTER;
        *spent += time;
        let Some(command) = COMMAND.get().filter(|_| was_early && *spent >= START_AFTER) else {
            return;
        };
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let count = MOST_PROCESSES.min(cores / 2).min((info.memory / DEVICE_BYTES_EACH) as usize);
        for command in std::iter::from_fn(command).take(count) {
            let (idle, info) = (Arc::clone(&self.idle), info.clone());
            let start = move || Compiler::start(command, &info).map(|own| idle.lock().push(own));
            thread::Builder::new().name("pelton-compiler".into()).spawn(start).ok();
        }
    }
}

//! Closures on a worker. The job's executable runs there as a child, and serves one task at a time.
//!
//! A closure captures nothing, so its code's place in the executable is all that names it.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use parking_lot::Mutex;
use pelton_base::{Error, Result};
use pelton_cluster::protocol::Tally;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::command::wait_for;
use super::guard::Guarded;
use super::recipe::{Recipe, Setup, Stop};
use super::{Artifact, Entry, Port, Raw};

/// What a child finds in place of its name.
const CHILD: &str = "pelton-task";
const STACK_BYTES: usize = 64 << 20;

/// Whether this program would serve tasks if it were a child. Its place is also what offsets count from.
static CAN_SERVE: AtomicBool = AtomicBool::new(false);

/// A place in the executable, wherever that is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Offset(usize);

impl Offset {
    pub fn of(address: usize) -> Self {
        Self(address.wrapping_sub(&raw const CAN_SERVE as usize))
    }

    pub fn address(self) -> usize {
        self.0.wrapping_add(&raw const CAN_SERVE as usize)
    }
}

/// A copy of a closure that captures nothing.
///
/// # Safety
///
/// This executable must have had a value of `F`.
pub(crate) unsafe fn conjure<F: Copy + Send>() -> F {
    const {
        assert!(
            size_of::<F>() == 0,
            "a closure for Pelton cannot capture anything. Pass the value to a `_with` \
             step, such as `map_with(value, |value, item| ...)`"
        );
    }
    // SAFETY: it has no bytes, and may be copied and sent to this thread.
    unsafe { NonNull::dangling().read() }
}

pub(crate) fn this_program() -> Result<Arc<Artifact>> {
    static PROGRAM: LazyLock<io::Result<Arc<Artifact>>> =
        LazyLock::new(|| std::fs::read("/proc/self/exe").map(|bytes| Artifact::new(bytes.into())));
    if !CAN_SERVE.load(Ordering::Relaxed) {
        return Err(Error::setting(
            "to run closures on a cluster, call `pelton::init()` at the start of `main`",
        ));
    }
    let program = PROGRAM.as_ref().map(Arc::clone);
    program.map_err(|cause| Error::cluster(format!("cannot read this program: {cause}")))
}

#[derive(Serialize, Deserialize)]
enum FromChild {
    /// These two are answered with whether there is a body.
    Next(usize),
    Artifact(String),
    Emit(usize),
    Ended(Result<Vec<Tally>, Stop>),
}

struct Wire(UnixStream);

impl Wire {
    fn send(&self, message: &impl Serialize, body: &[u8]) -> io::Result<()> {
        let message = postcard::to_stdvec(message).map_err(io::Error::other)?;
        let lengths = [message.len(), body.len()].map(usize::to_le_bytes);
        (&self.0).write_all(&[lengths.as_flattened(), &message].concat())?;
        (&self.0).write_all(body)
    }

    fn receive<M: DeserializeOwned>(&self) -> io::Result<(M, Bytes)> {
        let mut lengths = [0_usize.to_le_bytes(); 2];
        (&self.0).read_exact(lengths.as_flattened_mut())?;
        let [mut message, mut body] = lengths.map(|length| vec![0; usize::from_le_bytes(length)]);
        (&self.0).read_exact(&mut message)?;
        (&self.0).read_exact(&mut body)?;
        Ok((postcard::from_bytes(&message).map_err(io::Error::other)?, body.into()))
    }
}

/// In a worker's child it never returns.
pub(crate) fn serve_if_child() {
    CAN_SERVE.store(true, Ordering::Relaxed);
    if std::env::args_os().next().is_some_and(|name| name == CHILD) {
        let server = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(serve);
        server.map(std::thread::JoinHandle::join).ok();
        std::process::exit(0);
    }
}

/// Ends when the worker closes the socket, which is this process's standard input.
fn serve() -> io::Result<()> {
    let wire = Rc::new(Wire(io::stdin().as_fd().try_clone_to_owned()?.into()));
    let nothing = File::open("/dev/null")?;
    // SAFETY: both descriptors are open. A command that stops reading must not end this process.
    unsafe {
        libc::dup2(nothing.as_raw_fd(), libc::STDIN_FILENO);
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
    }
    let mut _latest_artifacts = Vec::new();
    loop {
        let ((recipe, setup), _) = wire.receive::<(Recipe, Setup)>()?;
        let port =
            Rc::new(RefCell::new(ChildPort { wire: Rc::clone(&wire), artifacts: Vec::new() }));
        let outcome = recipe.run(port.clone(), setup);
        if !port.borrow().artifacts.is_empty() {
            _latest_artifacts = std::mem::take(&mut port.borrow_mut().artifacts);
        }
        io::stdout().flush().ok();
        wire.send(&FromChild::Ended(outcome), &[])?;
    }
}

struct ChildPort {
    wire: Rc<Wire>,
    artifacts: Vec<Arc<Artifact>>,
}

impl ChildPort {
    fn ask(&self, request: &FromChild) -> Result<Option<Bytes>> {
        let answer = self.wire.send(request, &[]).and_then(|()| self.wire.receive::<bool>());
        answer.map(|(is_some, body)| is_some.then_some(body)).map_err(|_| Error::cancelled())
    }
}

impl Port for ChildPort {
    fn next(&mut self, input: usize) -> Result<Option<Bytes>> {
        self.ask(&FromChild::Next(input))
    }

    fn emit(&mut self, bucket: usize, block: Bytes) -> Result<()> {
        self.wire.send(&FromChild::Emit(bucket), &block).map_err(|_| Error::cancelled())
    }

    fn artifact(&mut self, hash: &str) -> Result<Arc<Artifact>> {
        let artifact = Artifact::find(hash).or_else(|_| {
            let bytes = self.ask(&FromChild::Artifact(hash.into()))?;
            Ok::<_, Error>(Artifact::named(hash.into(), bytes.unwrap_or_default()))
        })?;
        self.artifacts.push(Arc::clone(&artifact));
        Ok(artifact)
    }

    /// A cancelled task's child is killed.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// An executable on a worker. It is in memory, so no disk needs to allow running programs.
struct Program {
    file: File,
    idle: Mutex<Vec<(Wire, Guarded)>>,
}

impl Program {
    fn new(bytes: &[u8]) -> io::Result<Self> {
        // SAFETY: the name ends in a zero.
        let descriptor = unsafe { libc::memfd_create(c"pelton-task".as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: it is open, and has no other owner.
        let mut file = unsafe { File::from_raw_fd(descriptor) };
        file.write_all(bytes)?;
        Ok(Self { file, idle: Mutex::default() })
    }

    fn child(&self) -> io::Result<(Wire, Guarded)> {
        if let Some(idle) = self.idle.lock().pop() {
            return Ok(idle);
        }
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new(format!("/proc/self/fd/{}", self.file.as_raw_fd()));
        command.arg0(CHILD).stdin(OwnedFd::from(theirs));
        Ok((Wire(ours), Guarded::spawn(&mut command)?))
    }
}

/// Runs a recipe in a child of the program with this hash.
pub(crate) fn run_in_child(
    hash: &str,
    recipe: &Recipe,
    setup: Setup,
    port: &mut dyn Port,
) -> Result<Vec<Tally>, Stop> {
    let unstartable = |cause| {
        Error::cluster(format!(
            "a worker cannot start the job's program: {cause}. It must be built for the workers' \
             architecture and C library"
        ))
    };
    let program = Artifact::find(hash)?.open(|bytes| Program::new(bytes).map_err(unstartable))?;
    let (wire, mut process) = program.child().map_err(unstartable)?;
    if let Some(outcome) = converse(&wire, (recipe, setup), port)? {
        program.idle.lock().push((wire, process));
        return outcome;
    }
    process.child.kill().ok();
    let ending = process.child.wait().map_or_else(|cause| cause.to_string(), |end| end.to_string());
    let message = format!(
        "the job's program ended in a task, with {ending}. The worker's standard error may say \
         why. A program must call `pelton::init()` before it reads its arguments"
    );
    Err(Stop { failure: Error::failed(message).into(), may_pass: true })
}

/// Gives `None` if the child is gone.
fn converse(
    wire: &Wire,
    task: (&Recipe, Setup),
    port: &mut dyn Port,
) -> Result<Option<Result<Vec<Tally>, Stop>>> {
    let mut sent = wire.send(&task, &[]);
    while sent.is_ok() {
        while wait_for([(Some(wire.0.as_fd()), libc::POLLIN)]) == [false] {
            port.check()?;
        }
        let answer = match wire.receive() {
            Ok((FromChild::Next(input), _)) => port.next(input)?,
            Ok((FromChild::Artifact(hash), _)) => Some(port.artifact(&hash)?.bytes.clone()),
            Ok((FromChild::Emit(bucket), block)) => {
                port.emit(bucket, block)?;
                continue;
            }
            Ok((FromChild::Ended(outcome), _)) => return Ok(Some(outcome)),
            Err(_) => break,
        };
        sent = wire.send(&answer.is_some(), &answer.unwrap_or_default());
    }
    Ok(None)
}

/// Has a child turn one block into another, with one step.
pub(crate) fn call_in_child(hash: &str, entry: Entry, state: Raw, input: Bytes) -> Result<Bytes> {
    let recipe = Recipe::Step { id: 0, entry, state, partition: 0, inputs: vec![Recipe::Input(0)] };
    let mut port = OneBlock { input: Some(input), output: Bytes::new() };
    run_in_child(hash, &recipe, Setup::default(), &mut port)
        .map_err(|stop| stop.failure.into_error())?;
    Ok(port.output)
}

struct OneBlock {
    input: Option<Bytes>,
    output: Bytes,
}

impl Port for OneBlock {
    fn next(&mut self, _: usize) -> Result<Option<Bytes>> {
        Ok(self.input.take())
    }

    fn emit(&mut self, _: usize, block: Bytes) -> Result<()> {
        self.output = block;
        Ok(())
    }

    fn artifact(&mut self, hash: &str) -> Result<Arc<Artifact>> {
        Artifact::find(hash)
    }

    fn check(&self) -> Result<()> {
        Ok(())
    }
}

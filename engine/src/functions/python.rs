//! A scalar SQL function in Python. Its batches go to interpreters of their own, so that every core
//! works and a crash ends only the call. `pelton._interpreter` is the other side.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use bytes::Bytes;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};
use parking_lot::Mutex;
use pelton_base::machine::cores;
use pelton_base::preemption::{is_cancelled, waiting_signature};
use pelton_base::{Error, batch_of};
use pelton_cluster::shuffle::{decode_batch, encode_batch};
use serde::{Deserialize, Serialize};

use super::wire::Type;

const LOOK_FOR_CANCELLING: Duration = Duration::from_millis(100);

static IDLE: Mutex<Vec<Interpreter>> = Mutex::new(Vec::new());

/// A pickled function from a batch of arguments to an array.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PythonFunction {
    name: String,
    /// The client's interpreter.
    program: String,
    /// It tells the pickle from any other.
    id: u128,
    pickle: Arc<[u8]>,
    result: Type,
    is_deterministic: bool,
}

impl PythonFunction {
    /// `program` is the interpreter that made the pickle.
    pub fn new(
        name: &str,
        program: &str,
        pickle: &[u8],
        result: DataType,
        is_deterministic: bool,
    ) -> Self {
        let (name, id, result) =
            (name.to_lowercase(), uuid::Uuid::new_v4().as_u128(), Type(result));
        Self { name, program: program.into(), id, pickle: pickle.into(), result, is_deterministic }
    }

    pub(crate) fn of(function: &ScalarUDF) -> Option<&Self> {
        function.inner().downcast_ref()
    }

    /// Another machine may have its interpreter elsewhere.
    fn program(&self) -> String {
        let same =
            || if Path::new(&self.program).exists() { &self.program } else { "python3" }.into();
        std::env::var("PELTON_PYTHON").unwrap_or_else(|_| same())
    }

    fn call(&self, arguments: &RecordBatch) -> Result<ArrayRef> {
        let (name, program) = (&self.name, self.program());
        let mut interpreter = match Interpreter::idle(&program) {
            Some(idle) => idle,
            None => Interpreter::start(program.clone()).map_err(|cause| {
                exec_datafusion_err!("cannot start '{program}' for the function {name}: {cause}")
            })?,
        };
        let (has_failed, answer) = match interpreter.ask(self, &encode_batch(arguments)?) {
            Ok(answer) => answer,
            Err(_) if is_cancelled() => return Err(Error::cancelled().into_engine()),
            Err(_) if !interpreter.has_greeted => {
                return exec_err!(
                    "'{program}' cannot run the function {name}. Install the pelton package for it, or \
                     name another interpreter in PELTON_PYTHON"
                );
            }
            Err(_) => {
                return exec_err!(
                    "the function {name} ended its interpreter, with {}",
                    interpreter.process.wait()?
                );
            }
        };
        interpreter.rest();
        if has_failed {
            return exec_err!("the function {name} failed:\n{}", String::from_utf8_lossy(&answer));
        }
        let schema = Schema::new(vec![Field::new("", self.result.0.clone(), true)]);
        Ok(Arc::clone(decode_batch(answer, &schema.into())?.column(0)))
    }
}

impl ScalarUDFImpl for PythonFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        waiting_signature(self.is_deterministic)
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(given.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.0.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(arrow::array::new_empty_array(&self.result.0)));
        }
        let columns = call.args.into_iter().map(|value| value.into_array(call.number_rows));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let fields = columns.iter().map(|own| Field::new("", own.data_type().clone(), true));
        let arguments =
            batch_of(&Schema::new(Vec::from_iter(fields)).into(), columns, call.number_rows)?;
        tokio::task::block_in_place(|| self.call(&arguments)).map(ColumnarValue::Array)
    }
}

/// It ends when its socket closes, and so with this process.
struct Interpreter {
    program: String,
    process: Child,
    socket: Cancellable,
    has_greeted: bool,
}

impl Interpreter {
    fn start(program: String) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(LOOK_FOR_CANCELLING))?;
        let mut command = Command::new(&program);
        // In a group of its own, it does not get the Ctrl-C that cancels some other query.
        command.process_group(0);
        // `-P` keeps the files of the working folder from standing in for modules.
        command.args(["-P", "-c", "import pelton._interpreter as own; own.serve()"]);
        let process = command.stdin(OwnedFd::from(theirs)).spawn()?;
        Ok(Self { program, process, socket: Cancellable(socket), has_greeted: false })
    }

    fn idle(program: &str) -> Option<Self> {
        let mut idle = IDLE.lock();
        idle.retain_mut(|own| matches!(own.process.try_wait(), Ok(None)));
        let at = idle.iter().rposition(|own| own.program == program)?;
        Some(idle.remove(at))
    }

    fn rest(self) {
        let mut idle = IDLE.lock();
        if idle.len() < 2 * cores() {
            idle.push(self);
        }
    }

    fn flag(&mut self) -> io::Result<bool> {
        let mut flag = [0];
        self.socket.read_exact(&mut flag).map(|()| flag != [0])
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.socket.0.write_all(&(bytes.len() as u64).to_le_bytes())?;
        self.socket.0.write_all(bytes)
    }

    /// Gives a traceback if the function has failed, and otherwise its result.
    fn ask(&mut self, function: &PythonFunction, arguments: &[u8]) -> io::Result<(bool, Bytes)> {
        self.send(&function.id.to_le_bytes())?;
        let lacks_it = self.flag()?;
        self.has_greeted = true;
        if lacks_it {
            self.send(&function.pickle)?;
        }
        self.send(arguments)?;
        let (has_failed, mut length) = (self.flag()?, [0; 8]);
        self.socket.read_exact(&mut length)?;
        let mut answer = vec![0; u64::from_le_bytes(length) as usize];
        self.socket.read_exact(&mut answer)?;
        Ok((has_failed, answer.into()))
    }
}

impl Drop for Interpreter {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

struct Cancellable(UnixStream);

impl Read for Cancellable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.read(buffer) {
                Err(cause) if cause.kind() == ErrorKind::WouldBlock && !is_cancelled() => {}
                read => return read,
            }
        }
    }
}

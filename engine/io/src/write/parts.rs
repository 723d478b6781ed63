//! A committed write of bytes that need no format, with one file for each task.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::path::Path;
use pelton_base::error::Plain;
use pelton_base::{Error, Result};
use serde::{Deserialize, Serialize};

use super::existing::refuse_lakehouse;
use super::formats::Kind;
use super::partitions::Arrangement;
use super::plan::{check_output, unwritable};
use crate::commit::{NewFile, Output, Rules, Sink, Target, Transaction, WriteMode, new_job, stage};
use crate::compression::Compression;
use crate::stores::{Place, resolve};

/// How the files are named, and which are left out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Naming {
    /// `part-00000-JOB.txt`, which can be added to any folder.
    Unique,
    /// `part-00000`, in a folder that must be new.
    Hadoop { keeps_empty: bool },
}

/// The client's side.
pub struct PartsWrite {
    pub files: PartFiles,
    target: Target,
    job: String,
    mode: WriteMode,
    naming: Naming,
}

/// What a task needs to know.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartFiles {
    name: String,
    store: String,
    staging: String,
    compression: Option<Compression>,
}

impl PartsWrite {
    /// `compression` is an extension, such as `gz`.
    pub async fn new(
        name: &str,
        (mode, naming): (WriteMode, Naming),
        compression: Option<&str>,
        runtime: &RuntimeEnv,
    ) -> Result<Self> {
        let refuse = |cause: &str| Err(unwritable(name)(io::Error::other(cause)));
        let place = resolve(name, runtime)?;
        check_output(name, &place)?;
        if mode == WriteMode::OverwritePartitions {
            return refuse("lines have no columns to be partitioned by");
        } else if naming != Naming::Unique
            && Target::is_folder(&place).await.map_err(unwritable(name))?
        {
            return refuse("it already exists. Remove it, or choose another output");
        }
        let target = Target::folder(&place).await.map_err(unwritable(name))?;
        refuse_lakehouse(name, &place).await?;
        let job = new_job();
        let files = PartFiles {
            name: name.into(),
            store: place.url.as_str().into(),
            staging: target.staging(&job).into(),
            compression: compression.and_then(Compression::by_extension),
        };
        Ok(Self { files, target, job, mode, naming })
    }

    /// `tasks` gives what each [`PartFile::close`] gave, in the files' order.
    pub async fn commit(self, tasks: impl Future<Output = Result<Vec<Bytes>>>) -> Result<()> {
        let failed = unwritable(&self.files.name);
        let layout =
            Arc::new(Arrangement { kind: Kind::Text, keys: Vec::new(), selection: Vec::new() });
        let rules = Rules { mode: self.mode, layout, seen: None };
        let begun = Transaction::begin(self.target.clone(), self.job.clone(), rules).await;
        let Some(transaction) = begun.map_err(&failed)? else { return Ok(()) };
        match tasks.await {
            Ok(receipts) => {
                transaction.commit(self.output(&receipts)).await.map(drop).map_err(failed)
            }
            Err(error) => {
                transaction.abandon().await;
                Err(error)
            }
        }
    }

    fn output(&self, receipts: &[Bytes]) -> Output {
        let suffix = self.files.compression.map(|codec| format!(".{}", codec.extension()));
        let (ending, keeps_empty) = match self.naming {
            Naming::Unique => (format!("-{}.txt", self.job), true),
            Naming::Hadoop { keeps_empty } => (String::new(), keeps_empty),
        };
        let ending = ending + &suffix.unwrap_or_default();
        let file = |(number, receipt): (usize, &Bytes)| {
            let (&has_bytes, staged) = receipt.split_first()?;
            (keeps_empty || has_bytes == 1).then(|| NewFile {
                staged: String::from_utf8_lossy(staged).into(),
                path: format!("part-{number:05}{ending}"),
            })
        };
        Output { files: receipts.iter().enumerate().filter_map(file).collect(), stand_in: None }
    }
}

impl PartFiles {
    pub fn open(&self, runtime: &RuntimeEnv) -> Result<PartFile> {
        let url = ObjectStoreUrl::parse(&self.store).plain()?;
        let path = Path::parse(&self.staging).map_err(|cause| Error::input(cause.to_string()))?;
        let (staged, sink) =
            stage(&Place { store: runtime.object_store(&url).plain()?, url, path });
        Ok(PartFile { files: self.clone(), staged, sink, has_bytes: false })
    }
}

pub struct PartFile {
    files: PartFiles,
    staged: String,
    sink: Box<dyn Sink>,
    has_bytes: bool,
}

impl PartFile {
    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.has_bytes |= !bytes.is_empty();
        let bytes = match self.files.compression {
            Some(compression) => compression.pack(bytes.into()).await.plain()?.into(),
            None => bytes,
        };
        self.sink.write(bytes).await.map_err(unwritable(&self.files.name))
    }

    /// Gives a receipt for the client.
    pub async fn close(mut self) -> Result<Bytes> {
        if !self.has_bytes && self.files.compression.is_some() {
            self.write(Bytes::new()).await?;
        }
        self.sink.close().await.map_err(unwritable(&self.files.name))?;
        Ok([&[u8::from(self.has_bytes)], self.staged.as_bytes()].concat().into())
    }
}

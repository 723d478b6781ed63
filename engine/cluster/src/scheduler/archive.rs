//! The file in which the history of jobs outlasts a scheduler.
//!
//! Its first line gives the version of the format, and each other line is one job in JSON.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use pelton_base::jobs::{History, JobStatus};
use pelton_base::{Error, Result};

const HEADER: &str = r#"{"pelton_history":1}"#;

pub(super) struct Archive {
    path: PathBuf,
    file: File,
    appended: usize,
}

impl Archive {
    pub fn open(path: &Path) -> Result<(Self, History)> {
        let opened = read(path).and_then(|history| {
            Ok((Self { path: path.into(), file: rewrite(path, &history)?, appended: 0 }, history))
        });
        opened.map_err(|cause| {
            Error::cluster(format!("cannot keep the history in '{}': {cause}", path.display()))
        })
    }

    /// `history` has the job already. A failure costs no more than the history.
    pub fn add(&mut self, job: &JobStatus, history: &History) {
        self.appended += 1;
        let written = match self.appended.is_multiple_of(History::JOBS_REMEMBERED) {
            true => rewrite(&self.path, history).map(|file| self.file = file),
            false => append(&mut self.file, job),
        };
        if let Err(cause) = written {
            tracing::warn!("cannot write the history to '{}': {cause}", self.path.display());
        }
    }
}

fn read(path: &Path) -> io::Result<History> {
    let mut history = History::default();
    let mut lines = match File::open(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(history),
        file => BufReader::new(file?).split(b'\n'),
    };
    if lines.next().transpose()?.is_some_and(|first| first != HEADER.as_bytes()) {
        return Err(io::Error::other("it is another file, or one of a later release"));
    }
    for line in lines {
        // A scheduler that was killed can leave half a line.
        serde_json::from_slice(&line?).into_iter().for_each(|job| history.remember(job));
    }
    Ok(history)
}

fn append(file: &mut File, job: &JobStatus) -> io::Result<()> {
    file.write_all(&[b"\n".to_vec(), serde_json::to_vec(job)?].concat())
}

fn rewrite(path: &Path, history: &History) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let new = path.with_added_extension("new");
    // Statements are for those who may use the cluster.
    let mut file =
        OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&new)?;
    file.write_all(HEADER.as_bytes())?;
    history.latest().try_for_each(|job| append(&mut file, job))?;
    file.sync_all()?;
    fs::rename(new, path).map(|()| file)
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str = r#"{"pelton_history":1}
{"id":"00000000a1","name":"SELECT 1","state":"Failed","started":{"secs_since_epoch":5,"nanos_since_epoch":0},"elapsed":{"secs":1,"nanos":0},"error":"why","stages":[{"tasks":1,"inputs":[],"operators":["Scan"],"details":["Scan: t"],"notes":[],"merged_tasks":0,"share_read":null,"attempts":[{"task":0,"worker":"a:1","state":"Succeeded","started":{"secs_since_epoch":5,"nanos_since_epoch":0},"error":null,"spilled_bytes":0,"elapsed":{"secs":1,"nanos":0},"rows":7,"bytes":9,"on_gpu":false,"rows_read":8,"bytes_read":64,"is_superseded":false}]}]}
{"id":"00000000a2","na"#;

    #[test]
    fn a_file_of_version_1_opens_and_stays_short() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("history");
        fs::write(&path, VERSION_1).unwrap();
        let (mut archive, mut history) = Archive::open(&path).unwrap();
        let [job] = Vec::from_iter(history.latest())[..] else { panic!() };
        assert_eq!((job.error.as_deref(), job.stages[0].attempts[0].rows), (Some("why"), 7));
        for number in 0..1050 {
            let job = JobStatus::new(number.to_string());
            history.add(job.clone());
            archive.add(&job, &history);
        }
        assert_eq!(fs::read_to_string(&path).unwrap().lines().count(), 251);
        assert_eq!(read(&path).unwrap().latest().last().unwrap().name, "1049");

        fs::write(&path, "notes").unwrap();
        assert!(Archive::open(&path).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "notes");
    }
}

//! The forms of `--master`.

use pelton_base::machine::cores;
use pelton_base::{Error, Result};

use crate::config::MAX_THREADS;

/// Where a session's queries run.
pub(crate) enum Master {
    Local(usize),
    LocalCluster(usize),
    Scheduler(String),
}

impl Master {
    pub fn parse(text: &str) -> Result<Self> {
        let count = |start| {
            let count = text.strip_prefix(start)?.strip_suffix(']')?.parse().ok();
            count.filter(|count| (1..=MAX_THREADS).contains(count))
        };
        match text {
            "local" | "local[*]" => Ok(Self::Local(cores())),
            _ if text.starts_with("pelton://") => scheduler_address(text).map(Self::Scheduler),
            _ if let Some(threads) = count("local[") => Ok(Self::Local(threads)),
            _ if let Some(workers) = count("local-cluster[") => Ok(Self::LocalCluster(workers)),
            _ => Err(Error::setting(format!(
                "the master '{text}' is not supported: use local, local[N] with 1 to {MAX_THREADS} \
                 threads, local-cluster[N] or pelton://HOST:PORT"
            ))),
        }
    }

    /// Those of this process.
    pub fn threads(&self) -> usize {
        if let Self::Local(threads) = self { *threads } else { cores() }
    }
}

/// The `HOST:PORT` of a `pelton://` address.
pub(crate) fn scheduler_address(master: &str) -> Result<String> {
    let address = master.strip_prefix("pelton://").map(|rest| rest.trim_end_matches('/'));
    let has_port = |address: &&str| {
        address
            .rsplit_once(':')
            .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
    };
    let address = address.filter(has_port).map(Into::into);
    address
        .ok_or_else(|| Error::setting(format!("write the master '{master}' as pelton://HOST:PORT")))
}

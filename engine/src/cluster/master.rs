//! The forms of `--master`.

use pelton_base::machine::cores;
use pelton_base::{Error, Result};

use crate::config::MAX_THREADS;

/// Where a session's queries run.
pub(crate) enum Master {
    Local(usize),
    LocalCluster(usize),
    Schedulers(Vec<String>),
}

impl Master {
    pub fn parse(text: &str) -> Result<Self> {
        let count = |start| {
            let count = text.strip_prefix(start)?.strip_suffix(']')?.parse().ok();
            count.filter(|count| (1..=MAX_THREADS).contains(count))
        };
        match text {
            "local" | "local[*]" => Ok(Self::Local(cores())),
            _ if text.starts_with("pelton://") => scheduler_addresses(text).map(Self::Schedulers),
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

/// Each `HOST:PORT` of a `pelton://` address, in which commas part those of several schedulers.
pub(crate) fn scheduler_addresses(master: &str) -> Result<Vec<String>> {
    let address = |own: &str| {
        let own = own.trim().trim_start_matches("pelton://").trim_end_matches('/');
        let (host, port) = own.rsplit_once(':')?;
        (!host.is_empty() && port.parse::<u16>().is_ok()).then(|| own.into())
    };
    let all =
        master.strip_prefix("pelton://").and_then(|all| all.split(',').map(address).collect());
    all.ok_or_else(|| Error::setting(format!("write the master '{master}' as pelton://HOST:PORT")))
}

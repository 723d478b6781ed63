//! Asks a server about its jobs, as its web page does.

use std::path::Path;
use std::time::Duration;

use pelton::JobStatus;
use reqwest::{Client, RequestBuilder};

use crate::failure::{Failure, Result};

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Page {
    url: String,
    token: Option<String>,
    client: Client,
}

impl Page {
    pub fn new(url: &str, token_file: Option<&Path>) -> Result<Self> {
        let read = |path: &Path| {
            let text = std::fs::read_to_string(path);
            text.map_err(|cause| Failure::of(format_args!("cannot read {}", path.display()), cause))
        };
        let client = Client::builder().timeout(PATIENCE).no_proxy().build();
        Ok(Self {
            url: url.trim_end_matches('/').into(),
            token: token_file.map(read).transpose()?.map(|text| text.trim().into()),
            client: client.map_err(|cause| Failure::of("cannot start a client", cause))?,
        })
    }

    pub fn jobs(&self) -> Result<Vec<JobStatus>> {
        let text = self.send(self.client.get(format!("{}/overview.json", self.url)))?;
        let jobs = serde_json::from_str(&text).and_then(|mut all: serde_json::Map<_, _>| {
            serde_json::from_value(all.remove("jobs").unwrap_or_default())
        });
        jobs.map_err(|cause| Failure::of("the answer is not that of this release's server", cause))
    }

    pub fn stop(&self, job: &str) -> Result<()> {
        let request = self.client.post(format!("{}/stop", self.url));
        self.send(request.header(pelton::daemon::STOP_HEADER, job)).map(drop)
    }

    fn send(&self, request: RequestBuilder) -> Result<String> {
        let request = self.token.iter().fold(request, RequestBuilder::bearer_auth);
        let answer =
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                let answer = request.send().await?;
                Ok((answer.status(), answer.text().await?))
            });
        match answer.map_err(reqwest::Error::without_url) {
            Ok((status, text)) if status.is_success() => Ok(text),
            Ok((_, text)) => Err(Failure::Job(text)),
            Err(cause) => Err(Failure::of("cannot reach the server", cause)),
        }
    }
}

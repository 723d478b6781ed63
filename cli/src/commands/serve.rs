//! `pelton serve`.

use std::path::{Path, PathBuf};

use clap::Args;
use pelton::daemon::{Server, ServerOptions};

use super::daemons::terminations;
use crate::failure::{Failure, Result};
use crate::interrupt;
use crate::job::{JobFlags, wrong_usage};
use crate::output::note;
use crate::script::Preamble;

const LEAST_TOKEN_LENGTH: usize = 16;

#[derive(Args)]
pub struct Arguments {
    /// The address for clients and browsers. Any but loopback needs TLS and a token
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:4040")]
    listen: String,
    #[command(flatten)]
    preamble: Preamble,
    /// Let clients read and write only below this folder or URL. Can be repeated
    #[arg(long, value_name = "PATH")]
    allow: Vec<String>,
    /// Let clients define kernels in spite of --allow
    #[arg(long)]
    allow_user_code: bool,
    /// The server's certificate and its chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_certificate: Option<PathBuf>,
    /// The certificate's key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_certificate")]
    tls_key: Option<PathBuf>,
    /// A file with the token that every client must show
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    job: JobFlags,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let options = ServerOptions {
        tls: arguments.tls_certificate.clone().zip(arguments.tls_key.clone()),
        token: arguments.token_file.as_deref().map(read_token).transpose()?,
        allowed: arguments.allow.clone(),
        allows_user_code: arguments.allow_user_code,
    };
    let secure = if options.tls.is_some() { ("grpc+tls", "https") } else { ("grpc", "http") };
    let scripts = arguments.preamble.scripts()?;
    let session = arguments.job.session()?;
    let server = Server::bind(&session, &arguments.listen, options).map_err(wrong_usage)?;
    arguments.preamble.prepare(&session)?;
    for script in scripts {
        script.run(&session, |text| {
            interrupt::run(&session, async {
                let frame =
                    session.sql(text).await.map_err(|error| Failure::within_sql(&error, text))?;
                Ok(frame.collect().await.map(drop)?)
            })
        })?;
    }
    session.set("display.progress", "false")?;
    let (mut terminations, address) = (terminations()?, server.address());
    let _serving = server.start();
    note(format_args!("Flight SQL at {}://{address}", secure.0));
    note(format_args!("Web page at {}://{address}/", secure.1));
    terminations.forever().next();
    session.cancel_all();
    Ok(())
}

fn read_token(path: &Path) -> Result<String> {
    let wrong = |cause: String| Failure::Usage(format!("the token in {}: {cause}", path.display()));
    let text = std::fs::read_to_string(path).map_err(|cause| wrong(cause.to_string()))?;
    let token = text.trim();
    if token.len() < LEAST_TOKEN_LENGTH || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(wrong(format!(
            "use at least {LEAST_TOKEN_LENGTH} ASCII characters and no spaces"
        )));
    }
    Ok(token.into())
}

//! Arrow Flight SQL and the web page, on one port, in front of one session.

mod catalog;
mod flight;
mod gate;
mod statements;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_flight::flight_service_server::FlightServiceServer;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use tokio::runtime::{Builder, Runtime};
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, ServerTlsConfig};

use self::flight::Flight;
use self::statements::Statements;
use crate::io::Access;
use crate::{Error, Result, Session, owner, web};

const MAX_REQUEST_BYTES: usize = 64 << 20;
const REFUSAL: &str =
    "this server is only for the user who started it. To share it, use --token-file";

/// Who may do what.
#[derive(Default)]
pub struct ServerOptions {
    /// A chain of certificates and its key, in PEM.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// What a client must show.
    pub token: Option<String>,
    /// If there are any, clients can read and write only below these.
    pub allowed: Vec<String>,
    /// Whether clients may define kernels although their paths are limited.
    pub allows_user_code: bool,
}

/// A port that is taken, on which clients wait until it is started.
pub struct Server {
    address: SocketAddr,
    runtime: Runtime,
    serving: BoxFuture<'static, ()>,
}

impl Server {
    /// Listens on `HOST:PORT`. With port 0, the system picks one.
    pub fn bind(session: &Session, listen: &str, options: ServerOptions) -> Result<Self> {
        let failed = |cause: &dyn ToString| {
            Error::cluster(format!("cannot listen on {listen}: {}", cause.to_string()))
        };
        let socket = listen.to_socket_addrs().map_err(|cause| failed(&cause))?.next();
        let socket = socket.ok_or_else(|| failed(&"the name has no address"))?;
        if !socket.ip().is_loopback() && (options.tls.is_none() || options.token.is_none()) {
            return Err(Error::setting(format!(
                "anyone who can reach {listen} could read and write files through it. Give \
                 --tls-certificate, --tls-key and --token-file"
            )));
        }
        if !options.allowed.is_empty() {
            Access::limit(session, &options.allowed)?;
        }
        let mut builder = tonic::transport::Server::builder().accept_http1(true);
        if let Some((certificate, key)) = &options.tls {
            let read = |path: &Path| {
                std::fs::read(path).map_err(|cause| Error::unreadable(path.display(), cause))
            };
            let tls =
                ServerTlsConfig::new().identity(Identity::from_pem(read(certificate)?, read(key)?));
            builder = builder.tls_config(tls).map_err(|_| {
                Error::setting(format!(
                    "'{}' and its key are no certificate in PEM",
                    certificate.display()
                ))
            })?;
        }

        session.monitor();
        let watched = session.clone();
        let look = Arc::new(move || watched.clone().overview().boxed());
        let is_private = options.token.is_none() && options.tls.is_none();
        let allows_user_code = options.allows_user_code || options.allowed.is_empty();
        let flight =
            FlightServiceServer::new(Flight(Statements::new(session.clone(), allows_user_code)));
        let calls = Routes::new(flight.max_decoding_message_size(MAX_REQUEST_BYTES));
        let is_shared = options.token.is_some();
        let routes = gate::require(options.token, web::routes(calls, look, is_private));

        let runtime = Builder::new_multi_thread().thread_name("pelton-server").enable_all().build();
        let runtime = runtime.map_err(|cause| failed(&cause))?;
        let entered = runtime.enter();
        let incoming = TcpIncoming::bind(socket).map_err(|cause| failed(&cause))?;
        let address = incoming.local_addr().map_err(|cause| failed(&cause))?;
        let incoming = match incoming.with_nodelay(Some(true)) {
            shared if is_shared => shared.boxed(),
            own => owner::admit(own, REFUSAL),
        };
        let serving = builder.add_routes(routes.into()).serve_with_incoming(incoming);
        drop(entered);
        Ok(Self { address, runtime, serving: serving.map(drop).boxed() })
    }

    /// Serves until what it gives is dropped.
    #[must_use]
    pub fn start(self) -> impl Sized {
        self.runtime.spawn(self.serving);
        self.runtime
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

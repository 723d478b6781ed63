//! Arrow Flight SQL and the web page, on one port, with a session for each client.

mod call;
mod catalog;
mod connection;
mod flight;
mod gate;
mod key;
mod sessions;
mod statements;
mod upload;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use pelton_base::{Error, Result};
use pelton_cluster::web::Audience;
use pelton_cluster::{owner, web};
use pelton_io::Access;
use tokio::runtime::{Builder, Runtime};
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, ServerTlsConfig};

use self::connection::Connection;
use self::flight::Flight;
use self::sessions::Sessions;
use crate::session::Session;

const MAX_REQUEST_BYTES: usize = 64 << 20;
/// A client's machine can vanish without closing its connection. The kernel asks after it once the
/// connection has been silent for this long, and gives up after a few questions at this interval.
const KEEPALIVE: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;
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
            let access = Access::new(&options.allowed, &session.state())?;
            session.edit(|state| {
                state.config_mut().set_extension(Arc::clone(&access));
                Ok(())
            })?;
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
        let audience = match (&options.token, &options.tls) {
            (None, None) => Audience::Loopback,
            _ => Audience::Authenticated,
        };
        let allows_user_code = options.allows_user_code || options.allowed.is_empty();
        let sessions = Sessions::new(session.clone(), allows_user_code);
        let flight = FlightServiceServer::new(Flight).max_decoding_message_size(MAX_REQUEST_BYTES);
        let calls = Routes::new(flight).into_axum_router();
        let calls = call::within_sessions(calls, Arc::clone(&sessions)).into();
        let is_shared = options.token.is_some();
        let routes =
            gate::require(options.token, web::routes(calls, Arc::new(session.clone()), audience));

        let runtime = Builder::new_multi_thread().thread_name("pelton-server").enable_all().build();
        let runtime = runtime.map_err(|cause| failed(&cause))?;
        let entered = runtime.enter();
        let incoming = TcpIncoming::bind(socket).map_err(|cause| failed(&cause))?;
        let address = incoming.local_addr().map_err(|cause| failed(&cause))?;
        let incoming = incoming
            .with_keepalive(Some(KEEPALIVE))
            .with_keepalive_interval(Some(KEEPALIVE))
            .with_keepalive_retries(Some(KEEPALIVE_PROBES));
        let incoming = match incoming.with_nodelay(Some(true)) {
            shared if is_shared => shared.boxed(),
            own => owner::admit(own, REFUSAL),
        };
        runtime.spawn(Arc::clone(&sessions).expire());
        let incoming = incoming.map_ok(move |socket| Connection::new(socket, &sessions));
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

//! Listens for streams.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo,
    HandshakeRequest, HandshakeResponse, PollInfo, PutResult, SchemaResult, Ticket,
};
use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use pelton_base::{Error, Result};
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request as Call, Response, Status, Streaming};

use super::{
    CONNECTION_WINDOW, FRAME_BYTES, Frames, Incoming, MAX_MESSAGE_BYTES, Network, Opening,
    PING_INTERVAL, PING_TIMEOUT, STREAM_WINDOW, Security, unreadable,
};
use crate::protocol::Request;
use crate::web::{Audience, Daemon};
use crate::{owner, web};

const REFUSAL: &str = "it serves only the user who started it. To share a cluster, use --tls";

#[async_trait]
pub trait Service: Send + Sync + 'static {
    /// What an error calls it.
    const ROLE: &str;

    async fn answer(&self, request: Request, rest: Incoming) -> Result<Frames, Status>;
}

impl Network {
    /// Serves until the network is dropped. Gives the address with its port.
    pub fn listen(
        &self,
        address: &str,
        security: &Security,
        service: impl Service,
        page: Option<Arc<dyn Daemon>>,
    ) -> Result<SocketAddr> {
        let failed = |cause: &dyn ToString| {
            Error::cluster(format!("cannot listen on {address}: {}", cause.to_string()))
        };
        let mut found = address.to_socket_addrs().map_err(|cause| failed(&cause))?;
        let socket = found.next().ok_or_else(|| failed(&"the name has no address"))?;
        if !socket.ip().is_loopback() && self.keys.is_none() && !security.insecure {
            return Err(Error::setting(format!(
                "anyone who can reach {address} could read and write files through it. Give --tls \
                 with a folder from `pelton certificates`, or --insecure on a network that you trust"
            )));
        }
        let mut server = Server::builder()
            .accept_http1(page.is_some())
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PING_TIMEOUT))
            // A cancelled task drops all its fetches at once.
            .http2_max_pending_accept_reset_streams(Some(1 << 16))
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(FRAME_BYTES);
        if let Some(keys) = &self.keys {
            server = server
                .tls_config(keys.for_server())
                .map_err(|cause| failed(&super::cause(&Status::from_error(cause.into()))))?;
        }
        let _on_network_threads = self.handle.enter();
        let incoming = TcpIncoming::bind(socket).map_err(|cause| failed(&cause))?;
        let bound = incoming.local_addr().map_err(|cause| failed(&cause))?;
        let flight = FlightServiceServer::new(Flight { service, version: self.version })
            .max_decoding_message_size(MAX_MESSAGE_BYTES);
        let is_private = socket.ip().is_loopback() && self.keys.is_none();
        let routes = match page {
            Some(daemon) => {
                let audience = match is_private {
                    _ if self.keys.is_some() => Audience::Authenticated,
                    true => Audience::Loopback,
                    false => Audience::Network,
                };
                web::routes(Routes::new(flight), daemon, audience).into()
            }
            None => Routes::new(flight),
        };
        let incoming = match incoming.with_nodelay(Some(true)) {
            own if is_private && !security.insecure => owner::admit(own, REFUSAL),
            shared => shared.boxed(),
        };
        self.handle.spawn(server.add_routes(routes).serve_with_incoming(incoming));
        Ok(bound)
    }
}

struct Flight<S> {
    service: S,
    version: &'static str,
}

type Answer<T> = Result<Response<T>, Status>;
type Many<T> = BoxStream<'static, Result<T, Status>>;

fn refuse<T>() -> Answer<T> {
    Err(Status::unimplemented("this port serves only a Pelton cluster"))
}

#[async_trait]
impl<S: Service> FlightService for Flight<S> {
    type DoActionStream = Many<arrow_flight::Result>;
    type DoExchangeStream = Frames;
    type DoGetStream = Frames;
    type DoPutStream = Many<PutResult>;
    type HandshakeStream = Many<HandshakeResponse>;
    type ListActionsStream = Many<ActionType>;
    type ListFlightsStream = Many<FlightInfo>;

    async fn do_exchange(&self, call: Call<Streaming<FlightData>>) -> Answer<Frames> {
        let mut incoming = Incoming(call.into_inner());
        let (Opening { version, request }, _) = incoming.expect().await?;
        if version != self.version {
            return Err(Status::failed_precondition(format!(
                "the {} runs Pelton {}, and this is {version}. Use one version everywhere",
                S::ROLE,
                self.version
            )));
        }
        let request = serde_json::from_value(request).map_err(unreadable)?;
        self.service.answer(request, incoming).await.map(Response::new)
    }

    async fn handshake(
        &self,
        _: Call<Streaming<HandshakeRequest>>,
    ) -> Answer<Self::HandshakeStream> {
        refuse()
    }

    async fn list_flights(&self, _: Call<Criteria>) -> Answer<Self::ListFlightsStream> {
        refuse()
    }

    async fn get_flight_info(&self, _: Call<FlightDescriptor>) -> Answer<FlightInfo> {
        refuse()
    }

    async fn poll_flight_info(&self, _: Call<FlightDescriptor>) -> Answer<PollInfo> {
        refuse()
    }

    async fn get_schema(&self, _: Call<FlightDescriptor>) -> Answer<SchemaResult> {
        refuse()
    }

    async fn do_get(&self, _: Call<Ticket>) -> Answer<Frames> {
        refuse()
    }

    async fn do_put(&self, _: Call<Streaming<FlightData>>) -> Answer<Self::DoPutStream> {
        refuse()
    }

    async fn do_action(&self, _: Call<Action>) -> Answer<Self::DoActionStream> {
        refuse()
    }

    async fn list_actions(&self, _: Call<Empty>) -> Answer<Self::ListActionsStream> {
        refuse()
    }
}

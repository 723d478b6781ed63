//! Opens streams.

use std::io;

use arrow_flight::flight_service_client::FlightServiceClient;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tonic::Status;
use tonic::transport::{Channel, Endpoint, Uri};

use super::{
    CONNECTION_WINDOW, FRAME_BYTES, Incoming, MAX_MESSAGE_BYTES, Network, Opening, Outgoing,
    PING_INTERVAL, PING_TIMEOUT, STREAM_WINDOW,
};
use crate::owner;
use crate::protocol::Request;

impl Network {
    /// Returns once the peer at `HOST:PORT` has accepted the request.
    pub async fn open(
        &self,
        address: &str,
        request: &Request,
    ) -> Result<(Outgoing, Incoming), Status> {
        let (outgoing, frames) = Outgoing::new();
        outgoing.send(&Opening { version: self.version.into(), request });
        let mut client = FlightServiceClient::new(self.channel(address)?)
            .max_decoding_message_size(MAX_MESSAGE_BYTES);
        // Pings start only after the handshake, which a frozen peer never ends.
        let answer = self.handle.spawn(async move {
            tokio::time::timeout(PING_INTERVAL + PING_TIMEOUT, client.do_exchange(frames)).await
        });
        let answer = answer.await.ok().and_then(Result::ok);
        match answer.unwrap_or_else(|| Err(Status::unavailable("it does not answer"))) {
            Ok(answer) => Ok((outgoing, Incoming(answer.into_inner()))),
            Err(status) => {
                self.channels.lock().remove(address);
                Err(status)
            }
        }
    }

    fn channel(&self, address: &str) -> Result<Channel, Status> {
        let mut channels = self.channels.lock();
        if let Some(channel) = channels.get(address) {
            return Ok(channel.clone());
        }
        let invalid = |cause: tonic::transport::Error| Status::from_error(cause.into());
        let scheme = if self.keys.is_some() { "https" } else { "http" };
        let mut endpoint = Endpoint::from_shared(format!("{scheme}://{address}"))
            .map_err(invalid)?
            .connect_timeout(PING_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(FRAME_BYTES);
        if let Some(keys) = &self.keys {
            endpoint = endpoint.tls_config(keys.for_client()).map_err(invalid)?;
        }
        let _on_network_threads = self.handle.enter();
        let channel = match self.shuns_strangers {
            true => endpoint.connect_with_connector_lazy(tower::service_fn(connect_to_own)),
            false => endpoint.connect_lazy(),
        };
        Ok(channels.entry(address.into()).or_insert(channel).clone())
    }
}

/// Any user can take a free port on loopback, and would then give this process its orders.
async fn connect_to_own(address: Uri) -> io::Result<TokioIo<TcpStream>> {
    let connection = TcpStream::connect(address.authority().map_or("", |own| own.as_str())).await?;
    connection.set_nodelay(true)?;
    match connection.peer_addr()?.ip().is_loopback() && !owner::is_own(&connection).await {
        true => Err(io::Error::other(
            "it is not known to be this user's. To share a cluster, use --tls",
        )),
        false => Ok(TokioIo::new(connection)),
    }
}

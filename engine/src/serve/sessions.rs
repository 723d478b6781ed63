//! Which session a request belongs to, and when a session ends.
//!
//! A request belongs to the session whose [key](SessionKey) it has, or else to that of its
//! connection. The connection alone would not do: gRPC replaces one without telling its caller,
//! whose next query would then run under other settings.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tonic::Status;
use uuid::Uuid;

use super::key::SessionKey;
use super::statements::Statements;
use crate::session::Session;

const MAX_SESSIONS: usize = 1024;

/// How long a session waits for a client whose connection broke.
const TIME_TO_RECONNECT: Duration = Duration::from_secs(10);
/// gRPC closes a connection that has been idle for 30 minutes, although its client lives. So a
/// session that has been idle for nearly as long waits for much longer.
const LONG_IDLE: Duration = Duration::from_secs(25 * 60);
const TIME_TO_WAKE: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ConnectionId(u64);

pub(super) struct Sessions {
    server: Session,
    allows_user_code: bool,
    connections: AtomicU64,
    open: Mutex<HashMap<Uuid, Open>>,
}

struct Open {
    statements: Arc<Statements>,
    connections: HashSet<ConnectionId>,
    /// Whether its key has come back. From then on it takes no request that lacks the key, since a
    /// proxy may send the next client over the same connection.
    is_claimed: bool,
    used: Instant,
    /// Set while it has no connection.
    expires: Option<Instant>,
}

impl Sessions {
    pub fn new(server: Session, allows_user_code: bool) -> Arc<Self> {
        Arc::new(Self { server, allows_user_code, connections: 0.into(), open: Mutex::default() })
    }

    pub fn connect(&self) -> ConnectionId {
        ConnectionId(self.connections.fetch_add(1, Ordering::Relaxed))
    }

    /// Finds a request's session, or starts one.
    pub fn enter(
        &self,
        key: Option<SessionKey>,
        connection: ConnectionId,
    ) -> Result<(Uuid, Arc<Statements>), Status> {
        let open = &mut *self.open.lock();
        if let Some(key) = key {
            if let Some(named) = open.get_mut(&key.id) {
                named.connections.insert(connection);
                (named.is_claimed, named.used, named.expires) = (true, Instant::now(), None);
                return Ok((key.id, Arc::clone(&named.statements)));
            } else if key.is_customized {
                return Err(Status::failed_precondition(
                    "the session has ended, and its settings and temporary tables are gone. \
                     Connect again",
                ));
            }
        }
        let is_its = |own: &Open| !own.is_claimed && own.connections.contains(&connection);
        if let Some((id, own)) = open.iter_mut().find(|(_, own)| is_its(own)) {
            return Ok((*id, Arc::clone(&own.statements)));
        }
        if open.len() >= MAX_SESSIONS {
            let waiting = open.iter().filter(|(_, own)| own.expires.is_some());
            let (&oldest, _) = waiting.min_by_key(|(_, own)| own.used).ok_or_else(|| {
                Status::resource_exhausted(format!(
                    "the server has {MAX_SESSIONS} sessions, which is the most. Close a connection"
                ))
            })?;
            open.remove(&oldest);
        }
        let statements = Arc::new(Statements::new(self.server.for_client(self.allows_user_code)));
        let new = Open {
            statements: Arc::clone(&statements),
            connections: [connection].into(),
            is_claimed: false,
            used: Instant::now(),
            expires: None,
        };
        let id = Uuid::new_v4();
        open.insert(id, new);
        Ok((id, statements))
    }

    pub fn close(&self, id: Uuid) {
        self.open.lock().remove(&id);
    }

    pub fn disconnect(&self, connection: ConnectionId) {
        for own in self.open.lock().values_mut() {
            if own.connections.remove(&connection) && own.connections.is_empty() {
                let is_idle = own.used.elapsed() >= LONG_IDLE;
                let wait = if is_idle && own.is_claimed { TIME_TO_WAKE } else { TIME_TO_RECONNECT };
                own.expires = Some(Instant::now() + wait);
            }
        }
    }

    /// Ends the sessions whose clients have not come back. It never returns.
    pub async fn expire(self: Arc<Self>) {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let now = Instant::now();
            self.open.lock().retain(|_, own| own.expires.is_none_or(|end| end > now));
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.statements.cancel_all();
    }
}

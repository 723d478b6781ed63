//! What one client of a server has to itself: settings, temporary tables and functions, and the
//! statements of `PREPARE`. It shares all else with the server's session.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::CatalogProviderList;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::ScalarUDF;
use parking_lot::{Mutex, MutexGuard};
use pelton_base::error::Plain;
use pelton_base::{Error, Result};
use pelton_operators::GpuMode;
use pelton_sql::statements::Declared;

use super::Session;
use super::prepared::PreparedStatements;
use super::settings::{Settings, gpu_options};
use super::temporary::TemporaryTables;
use crate::config;

/// The starts of the keys that concern only a client's own statements. Any other is the server's,
/// so a new setting is closed to clients until it is listed here.
const OPEN_KEYS: [&str; 14] = [
    "cluster.",
    "datafusion.catalog.default_",
    "datafusion.catalog.has_header",
    "datafusion.catalog.newlines_in_values",
    "datafusion.execution.",
    "datafusion.explain.",
    "datafusion.format.",
    "datafusion.optimizer.",
    "datafusion.spark.",
    "datafusion.sql_parser.",
    "optimizer.",
    "planner.",
    "sql.",
    "write.",
];

pub(super) struct Client {
    pub may_define_functions: bool,
    pub tables: TemporaryTables,
    pub prepared: PreparedStatements,
    /// One for the client's life, since its views refer to it.
    catalogs: Arc<dyn CatalogProviderList>,
    own: Mutex<OwnState>,
}

struct OwnState {
    /// The server's state from which `settings` was made.
    base: Arc<SessionState>,
    settings: Settings,
    functions: HashMap<String, Arc<ScalarUDF>>,
    /// Until it declares something itself, it has the server's.
    declared: Option<Arc<Declared>>,
}

impl Client {
    /// Its state, with the functions that the server has now.
    fn follow(&self, server: &Session) -> MutexGuard<'_, OwnState> {
        let mut own = self.own.lock();
        let base = server.shared_state();
        if !Arc::ptr_eq(&base, &own.base)
            && let Err(cause) = self.rebuild(&mut own, base)
        {
            tracing::warn!("a client keeps the server's earlier functions: {cause}");
        }
        own
    }

    fn rebuild(&self, own: &mut OwnState, base: Arc<SessionState>) -> Result<()> {
        let mut state = with_catalogs(&base, &self.catalogs);
        for function in own.functions.values() {
            state.register_udf(Arc::clone(function)).plain()?;
        }
        if let Some(declared) = &own.declared {
            state.config_mut().set_extension(Arc::clone(declared));
        }
        own.settings.rebase(state)?;
        own.base = base;
        Ok(())
    }

    pub fn state(&self, server: &Session) -> Arc<SessionState> {
        self.follow(server).settings.state()
    }

    /// Sets a key, or with no value resets it to the server's.
    pub fn change(&self, server: &Session, key: &str, value: Option<&str>) -> Result<()> {
        let mut own = self.follow(server);
        let key = config::find(&own.base, key)?.key;
        let is_open = match key.as_str() {
            "gpu.mode" => {
                gpu_options(&own.base).mode != GpuMode::Off
                    || value.is_none_or(|mode| mode.eq_ignore_ascii_case("off"))
            }
            _ => OPEN_KEYS.iter().any(|start| key.starts_with(start)),
        };
        if !is_open {
            return Err(Error::setting(format!(
                "all clients share '{key}', so only the server's flags or --init can change it"
            )));
        }
        own.settings.change(&key, value)
    }
}

fn with_catalogs(state: &SessionState, catalogs: &Arc<dyn CatalogProviderList>) -> SessionState {
    let mut state = state.clone();
    state.register_catalog_list(Arc::clone(catalogs));
    state
}

impl Session {
    /// A session for one client of the server that has this one.
    pub(crate) fn for_client(&self, may_define_functions: bool) -> Self {
        let (base, tables) = (self.shared_state(), TemporaryTables::default());
        let catalogs = tables.over(base.catalog_list());
        let settings = self.0.settings.lock().fork(with_catalogs(&base, &catalogs));
        let own = OwnState { base, settings, functions: HashMap::new(), declared: None }.into();
        let prepared = PreparedStatements::default();
        let client = Client { may_define_functions, tables, prepared, catalogs, own };
        Self(Arc::clone(&self.0), Some(Arc::new(client)))
    }

    /// Whether it is a client's, and a new one in its place could give other answers.
    pub(crate) fn is_customized(&self) -> bool {
        self.1.as_ref().is_some_and(|client| {
            let own = client.own.lock();
            own.settings.has_changes()
                || own.declared.is_some()
                || !(own.functions.is_empty()
                    && client.tables.is_empty()
                    && client.prepared.is_empty())
        })
    }

    /// A statement's state, in which no client's temporary table can be named.
    pub(super) fn without_temporary_tables(&self, state: &SessionState) -> SessionState {
        with_catalogs(state, self.shared_state().catalog_list())
    }

    /// Replaces the variables and the functions in SQL, which a client has to itself.
    pub(super) fn set_declared(&self, declared: Declared) -> Result<()> {
        let declared = Arc::new(declared);
        let Some(client) = &self.1 else {
            return self.edit(|state| {
                state.config_mut().set_extension(Arc::clone(&declared));
                Ok(())
            });
        };
        let mut own = client.own.lock();
        own.declared = Some(declared);
        client.rebuild(&mut own, self.shared_state())
    }

    pub(crate) fn is_of_client(&self) -> bool {
        self.1.is_some()
    }

    pub(crate) fn has_temporary_function(&self, name: &str) -> bool {
        self.1.as_ref().is_some_and(|client| client.own.lock().functions.contains_key(name))
    }

    /// Gives a client a function of its own, or with none takes that name's away.
    pub(crate) fn set_temporary_function(
        &self,
        name: &str,
        function: Option<Arc<ScalarUDF>>,
    ) -> Result<()> {
        let Some(client) = &self.1 else { return Ok(()) };
        let mut own = client.own.lock();
        own.functions.remove(name);
        own.functions.extend(function.map(|function| (name.into(), function)));
        client.rebuild(&mut own, self.shared_state())
    }
}

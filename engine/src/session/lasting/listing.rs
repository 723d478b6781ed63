//! Lays a catalog's tables over the session's own, for the lists of tables and columns.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList,
    SchemaProvider,
};
use datafusion::common::{Result as Engine, TableReference};
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;
use pelton_base::Result;
use pelton_base::error::Plain;
use pelton_sql::{Resolver, Table};
use pelton_tables::catalog::DEFAULT_DATABASE;

use crate::session::{Job, Session};

impl Job {
    /// Its state, whose lists also have the lasting tables: all, those of one database, or one of them.
    pub(crate) async fn with_lasting_tables(
        &self,
        database: Option<&str>,
        table: Option<&str>,
    ) -> Result<SessionState> {
        let (catalog, mut listed) = (self.catalog()?, Vec::new());
        for name in catalog
            .databases()
            .await?
            .into_iter()
            .filter(|name| database.is_none_or(|own| own == name))
        {
            let mut tables = BTreeMap::from_iter(catalog.tables(&name).await?);
            tables.retain(|name, _| table.is_none_or(|own| own == name));
            listed
                .extend((name != DEFAULT_DATABASE || !tables.is_empty()).then_some((name, tables)));
        }
        let (mut state, own) = (self.state.clone(), self.state.catalog_list());
        let default = &self.state.config_options().catalog.default_catalog;
        let Some(schemas) = own.catalog(default).filter(|_| !listed.is_empty()) else {
            return Ok(state);
        };
        let (all, merged) = (MemoryCatalogProviderList::new(), MemoryCatalogProvider::new());
        for (name, schema) in schemas
            .schema_names()
            .into_iter()
            .filter_map(|name| Some((name.clone(), schemas.schema(&name)?)))
        {
            merged.register_schema(&name, schema).plain()?;
        }
        for (name, tables) in listed {
            let (session, state) = (self.session.clone(), self.state.clone());
            let database = Listed {
                in_session: schemas.schema(&name),
                name: name.clone(),
                tables,
                session,
                state,
            };
            merged.register_schema(&name, Arc::new(database)).plain()?;
        }
        for (name, catalog) in own
            .catalog_names()
            .into_iter()
            .filter_map(|name| Some((name.clone(), own.catalog(&name)?)))
        {
            all.register_catalog(name, catalog);
        }
        all.register_catalog(default.clone(), Arc::new(merged));
        state.register_catalog_list(Arc::new(all));
        Ok(state)
    }
}

struct Listed {
    name: String,
    /// Each with whether it is a view.
    tables: BTreeMap<String, bool>,
    /// The session's schema of the same name.
    in_session: Option<Arc<dyn SchemaProvider>>,
    session: Session,
    state: SessionState,
}

impl Listed {
    fn hiding(&self, table: &str) -> Option<&dyn SchemaProvider> {
        self.in_session.as_deref().filter(|own| own.table_exist(table))
    }
}

#[async_trait]
impl SchemaProvider for Listed {
    fn table_names(&self) -> Vec<String> {
        let own = self.in_session.iter().flat_map(|own| own.table_names());
        Vec::from_iter(BTreeSet::from_iter(own.chain(self.tables.keys().cloned())))
    }

    /// One table that cannot be opened must not end a list of all.
    async fn table(&self, name: &str) -> Engine<Option<Table>> {
        if let Some(own) = self.hiding(name) {
            return own.table(name).await;
        }
        let name = TableReference::partial(self.name.as_str(), name);
        Ok(self.session.0.resolver.find(&name, &self.state).await.ok().flatten())
    }

    async fn table_type(&self, name: &str) -> Engine<Option<TableType>> {
        match self.hiding(name) {
            Some(own) => own.table_type(name).await,
            None => Ok(self
                .tables
                .get(name)
                .map(|is_view| if *is_view { TableType::View } else { TableType::Base })),
        }
    }

    fn table_exist(&self, name: &str) -> bool {
        self.tables.contains_key(name) || self.hiding(name).is_some()
    }
}

impl fmt::Debug for Listed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

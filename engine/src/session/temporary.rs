//! A client's temporary tables, laid over the catalogs that all clients share.
//!
//! A temporary table lies in a shared schema, and hides a shared table of the same name.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemorySchemaProvider, SchemaProvider, TableProvider,
};
use datafusion::common::{Result, exec_err};
use parking_lot::Mutex;

/// The names of a catalog and of one of its schemas.
type SchemaName = [String; 2];

/// The temporary tables of each schema.
#[derive(Clone, Debug, Default)]
pub(super) struct TemporaryTables(Arc<Mutex<HashMap<SchemaName, Arc<dyn SchemaProvider>>>>);

impl TemporaryTables {
    pub fn of(&self, catalog: &str, schema: &str) -> Arc<dyn SchemaProvider> {
        let mut all = self.0.lock();
        let own = all.entry([catalog.into(), schema.into()]);
        Arc::clone(own.or_insert_with(|| Arc::new(MemorySchemaProvider::new())))
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().values().all(|schema| schema.table_names().is_empty())
    }

    pub fn over(&self, shared: &Arc<dyn CatalogProviderList>) -> Arc<dyn CatalogProviderList> {
        Arc::new(Catalogs { shared: Arc::clone(shared), temporary: self.clone() })
    }
}

#[derive(Debug)]
struct Catalogs {
    shared: Arc<dyn CatalogProviderList>,
    temporary: TemporaryTables,
}

impl CatalogProviderList for Catalogs {
    fn register_catalog(
        &self,
        name: String,
        catalog: Arc<dyn CatalogProvider>,
    ) -> Option<Arc<dyn CatalogProvider>> {
        self.shared.register_catalog(name, catalog)
    }

    fn catalog_names(&self) -> Vec<String> {
        self.shared.catalog_names()
    }

    fn catalog(&self, name: &str) -> Option<Arc<dyn CatalogProvider>> {
        let shared = self.shared.catalog(name)?;
        Some(Arc::new(Catalog { name: name.into(), shared, temporary: self.temporary.clone() }))
    }
}

#[derive(Debug)]
struct Catalog {
    name: String,
    shared: Arc<dyn CatalogProvider>,
    temporary: TemporaryTables,
}

impl CatalogProvider for Catalog {
    fn schema_names(&self) -> Vec<String> {
        self.shared.schema_names()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        let shared = self.shared.schema(name)?;
        Some(Arc::new(Schema { shared, own: self.temporary.of(&self.name, name) }))
    }

    fn register_schema(
        &self,
        name: &str,
        schema: Arc<dyn SchemaProvider>,
    ) -> Result<Option<Arc<dyn SchemaProvider>>> {
        self.shared.register_schema(name, schema)
    }

    fn deregister_schema(
        &self,
        name: &str,
        cascade: bool,
    ) -> Result<Option<Arc<dyn SchemaProvider>>> {
        let own = self.temporary.of(&self.name, name).table_names();
        if let Some(table) = own.first().filter(|_| !cascade) {
            return exec_err!("the schema '{name}' holds the temporary table '{table}'");
        }
        self.temporary.0.lock().remove(&[self.name.clone(), name.into()]);
        self.shared.deregister_schema(name, cascade)
    }
}

/// It takes no new table, since only the statement knows whether that is temporary.
#[derive(Debug)]
struct Schema {
    shared: Arc<dyn SchemaProvider>,
    own: Arc<dyn SchemaProvider>,
}

impl Schema {
    fn holder_of(&self, table: &str) -> &dyn SchemaProvider {
        if self.own.table_exist(table) { self.own.as_ref() } else { self.shared.as_ref() }
    }
}

#[async_trait]
impl SchemaProvider for Schema {
    fn table_names(&self) -> Vec<String> {
        let names = [self.own.table_names(), self.shared.table_names()].concat();
        Vec::from_iter(BTreeSet::from_iter(names))
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        self.holder_of(name).table(name).await
    }

    fn deregister_table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        self.holder_of(name).deregister_table(name)
    }

    fn table_exist(&self, name: &str) -> bool {
        self.holder_of(name).table_exist(name)
    }
}

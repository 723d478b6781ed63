//! DataFusion replaces a table in two steps. A lookup through here never falls between them.

use std::future::poll_fn;
use std::sync::Arc;

use datafusion::catalog::{SchemaProvider, TableProvider};
use parking_lot::RwLock;
use pelton_base::Result;
use pelton_base::error::Plain;

static REPLACING: RwLock<()> = RwLock::new(());

/// Gives the name to the table, and gives back the table that had it.
pub fn replace_table(
    schema: &dyn SchemaProvider,
    name: &str,
    table: Arc<dyn TableProvider>,
) -> Result<Option<Arc<dyn TableProvider>>> {
    let _alone = REPLACING.write();
    let old = schema.deregister_table(name).plain()?;
    schema.register_table(name.into(), table).plain()?;
    Ok(old)
}

pub fn has_table(schema: &dyn SchemaProvider, name: &str) -> bool {
    let _steady = REPLACING.read();
    schema.table_exist(name)
}

pub(super) async fn find_table(
    schema: &dyn SchemaProvider,
    name: &str,
) -> Result<Option<Arc<dyn TableProvider>>> {
    let mut lookup = schema.table(name);
    let steady = poll_fn(|context| {
        let _steady = REPLACING.read();
        lookup.as_mut().poll(context)
    });
    steady.await.plain()
}

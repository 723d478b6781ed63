//! `OPTIMIZE`, `VACUUM` and `DESCRIBE HISTORY`.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::dml::InsertOp;
use pelton_base::error::Plain;
use pelton_base::{Error, Result};
use pelton_io::logged::{LoggedTable, Operation, Removal, TableWrite};
use pelton_io::write::WriteSettings;
use pelton_sql::statements::Sql;
use pelton_sql::statements::commands::Name;
use pelton_sql::time::in_session_zone;

use crate::session::{DataFrame, Job, scan};

impl Job {
    async fn logged(&self, name: &Name, statement: &str) -> Result<LoggedTable> {
        let table = self.table(name).await?.downcast_ref::<LoggedTable>().cloned();
        table.ok_or_else(|| {
            Error::sql(format!(
                "{statement} needs a Delta or an Iceberg table, and '{}' is neither",
                name.reference
            ))
        })
    }

    /// Gives the count of the files that it has rewritten.
    pub(super) async fn optimize_table(&self, name: &Name, filter: Option<Sql>) -> Result<usize> {
        let table = self.logged(name, "OPTIMIZE").await?.pinned();
        table.version.check_write(Operation::Optimize)?;
        let mut filters = Vec::new();
        if let Some(filter) = filter {
            let query = Sql::fill(r##"SELECT * FROM "#target" WHERE ?"##, &[&filter]);
            let plan = self.plan_part(query, vec![("#target", Arc::new(table.clone()))]).await?;
            let (mut is_scanned, mut is_exact) = (false, true);
            let visit = |step: &LogicalPlan| {
                match step {
                    LogicalPlan::TableScan(scan) => {
                        is_scanned = true;
                        filters.extend(scan.filters.iter().cloned());
                    }
                    LogicalPlan::Filter(own) => filters.push(own.predicate.clone()),
                    other => {
                        is_exact &= matches!(
                            other,
                            LogicalPlan::Projection(_) | LogicalPlan::EmptyRelation(_)
                        )
                    }
                }
                Ok(TreeNodeRecursion::Continue)
            };
            self.optimize(self.analyze(plan)?.analyzed)?.apply(visit).plain()?;
            if !is_exact || !filters.iter().all(|own| table.selects_partitions(own)) {
                return Err(Error::sql(
                    "the WHERE of OPTIMIZE takes only the columns that the table is partitioned by",
                ));
            } else if !is_scanned {
                return Ok(0);
            }
        }
        let filters = datafusion::logical_expr::expr_rewriter::unnormalize_cols(filters);
        let (rows, files) = table.to_compact(
            WriteSettings::of(self.state.config_options()).file_size.0,
            filters,
            &self.state,
        )?;
        let count = files.len();
        if count > 0 {
            let target = TableWrite {
                table,
                operation: Operation::Optimize,
                removal: Removal::Files(files),
            };
            self.without_gpu()?
                .write_rows(Arc::new(target), InsertOp::Append, scan("table", Arc::new(rows))?)
                .await?;
        }
        Ok(count)
    }

    /// Gives the files that it has removed, or would.
    pub(super) async fn vacuum(
        &self,
        name: &Name,
        hours: Option<f64>,
        is_dry: bool,
    ) -> Result<Vec<String>> {
        let (table, settings) =
            (self.logged(name, "VACUUM").await?, WriteSettings::of(self.state.config_options()));
        let (mut files, folder) = (
            table.version.obsolete_files(hours, settings.check_retention).await?,
            &table.contents().folder,
        );
        files.sort();
        let names = files.iter().map(|file| folder.location_of(file)).collect();
        if !is_dry {
            folder.remove(files).await?;
        }
        Ok(names)
    }

    pub(super) async fn history(&self, name: &Name, limit: usize) -> Result<DataFrame> {
        let rows = self.logged(name, "DESCRIBE HISTORY").await?.version.history(limit).await?;
        let table =
            datafusion::datasource::MemTable::try_new(rows.schema(), vec![vec![rows]]).plain()?;
        self.query(
            in_session_zone(scan("history", Arc::new(table))?, self.state.config_options())
                .plain()?,
        )
    }
}

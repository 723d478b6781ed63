//! The 24 tables of TPC-DS.

use tpcdsgen::config::{SessionBuilder, Table as Kind};

use super::Scale;
use super::files::Table;
use crate::failure::{Failure, Result};

/// About the rows of a row group.
const ROWS: u64 = 120_000;
/// A table with a history repeats earlier rows' values, so it cannot be made in parts.
const WHOLE: u64 = u64::MAX;

pub fn tables(Scale(scale): Scale) -> Result<Vec<Table>> {
    let session = SessionBuilder::new().with_scale_factor(scale).build();
    let session = session.map_err(|cause| Failure::of("cannot make TPC-DS", cause))?;
    // The generator counts sales and returns by their orders, each of which has about ten items.
    macro_rules! table {
        ($kind:ident, $arrow:ident, $per_part:expr) => {{
            let (session, per_part) = (session.clone(), $per_part);
            let count = session.get_scaling().get_row_count(Kind::$kind);
            let rows = move |part: u32| {
                let before = u64::from(part) * per_part;
                let all = tpcdsgen_arrow::$arrow::new(session.clone());
                all.with_source_row_range(before + 1, count.min(before.saturating_add(per_part)))
            };
            Table {
                name: Kind::$kind.get_name(),
                parts: count.div_ceil(per_part).max(1) as u32,
                rows: Box::new(move |part| Box::new(rows(part))),
            }
        }};
    }
    Ok(vec![
        table!(CallCenter, CallCenterArrow, WHOLE),
        table!(CatalogPage, CatalogPageArrow, ROWS),
        table!(CatalogReturns, CatalogReturnsArrow, ROWS),
        table!(CatalogSales, CatalogSalesArrow, ROWS / 9),
        table!(Customer, CustomerArrow, ROWS),
        table!(CustomerAddress, CustomerAddressArrow, ROWS),
        table!(CustomerDemographics, CustomerDemographicsArrow, ROWS),
        table!(DateDim, DateDimArrow, ROWS),
        table!(HouseholdDemographics, HouseholdDemographicsArrow, ROWS),
        table!(IncomeBand, IncomeBandArrow, ROWS),
        table!(Inventory, InventoryArrow, 8 * ROWS),
        table!(Item, ItemArrow, WHOLE),
        table!(Promotion, PromotionArrow, ROWS),
        table!(Reason, ReasonArrow, ROWS),
        table!(ShipMode, ShipModeArrow, ROWS),
        table!(Store, StoreArrow, WHOLE),
        table!(StoreReturns, StoreReturnsArrow, ROWS),
        table!(StoreSales, StoreSalesArrow, ROWS / 12),
        table!(TimeDim, TimeDimArrow, ROWS),
        table!(Warehouse, WarehouseArrow, ROWS),
        table!(WebPage, WebPageArrow, WHOLE),
        table!(WebReturns, WebReturnsArrow, ROWS),
        table!(WebSales, WebSalesArrow, ROWS / 12),
        table!(WebSite, WebSiteArrow, WHOLE),
    ])
}

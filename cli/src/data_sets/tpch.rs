//! The eight tables of TPC-H.

use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator,
    PartSuppGenerator, RegionGenerator, SupplierGenerator,
};
use tpchgen_arrow::{
    CustomerArrow, LineItemArrow, NationArrow, OrderArrow, PartArrow, PartSuppArrow, RegionArrow,
    SupplierArrow,
};

use super::Scale;
use super::files::Table;

pub fn tables(Scale(scale): Scale) -> Vec<Table> {
    // The row groups for each unit of scale are chosen to give those of `tpchgen-cli`, of about 4 MB.
    macro_rules! table {
        ($name:literal, $row_groups:literal, $generator:ident, $arrow:ident) => {{
            let parts = (($row_groups * scale).ceil() as i32).max(1);
            let rows = move |part| $arrow::new($generator::new(scale, part as i32 + 1, parts));
            Table { name: $name, parts: parts as u32, rows: Box::new(move |at| Box::new(rows(at))) }
        }};
    }
    vec![
        table!("lineitem", 53.0, LineItemGenerator, LineItemArrow),
        table!("orders", 16.0, OrderGenerator, OrderArrow),
        table!("partsupp", 16.0, PartSuppGenerator, PartSuppArrow),
        table!("customer", 3.5, CustomerGenerator, CustomerArrow),
        table!("part", 2.0, PartGenerator, PartArrow),
        table!("supplier", 0.25, SupplierGenerator, SupplierArrow),
        table!("nation", 0.0, NationGenerator, NationArrow),
        table!("region", 0.0, RegionGenerator, RegionArrow),
    ]
}

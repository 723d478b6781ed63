//! `pelton gen`: writes a data set.

use std::path::PathBuf;

use clap::Subcommand;

use crate::failure::Result;
use crate::tpch::{self, Scale};

#[derive(Subcommand)]
pub enum DataSet {
    /// The eight TPC-H tables, each as a folder of Parquet files
    Tpch {
        /// The scale factor: 1 gives six million line items in 0.35 GB
        #[arg(long, value_name = "N", default_value = "1")]
        scale: Scale,
        /// The folder to write to. It must hold none of the tables
        #[arg(long, value_name = "DIR")]
        output: PathBuf,
    },
}

pub fn run(data_set: &DataSet) -> Result<()> {
    let DataSet::Tpch { scale, output } = data_set;
    tpch::generate(*scale, output)
}

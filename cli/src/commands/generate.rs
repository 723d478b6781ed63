//! `pelton gen`: writes a data set.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use crate::data_sets::{self, Scale};
use crate::failure::Result;

#[derive(Subcommand)]
pub enum DataSet {
    /// The eight TPC-H tables, each as a folder of Parquet files. Scale 1 has six million line items
    Tpch(Arguments),
    /// The 24 TPC-DS tables, likewise. Scale 1 has three million store sales
    Tpcds(Arguments),
}

#[derive(Args)]
pub struct Arguments {
    /// The scale factor: 1 gives about 0.35 GB
    #[arg(long, value_name = "N", default_value = "1")]
    scale: Scale,
    /// The folder to write to. It must hold none of the tables
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
}

pub fn run(data_set: &DataSet) -> Result<()> {
    match data_set {
        DataSet::Tpch(Arguments { scale, output }) => data_sets::tpch(*scale, output),
        DataSet::Tpcds(Arguments { scale, output }) => data_sets::tpcds(*scale, output),
    }
}

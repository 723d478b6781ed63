//! The file formats whose scans can be made again without a query's filter and projection.

use std::sync::Arc;

use datafusion::common::config::CsvOptions;
use datafusion::datasource::physical_plan::{CsvSource, FileSource, JsonSource, ParquetSource};
use datafusion::physical_expr::PhysicalExpr;

use crate::DecodedSource;

/// A reader of all rows and columns.
pub(super) struct Format {
    pub source: Arc<dyn FileSource>,
    pub dialect: Dialect,
    /// A filter that the original applied itself, so that no operator above repeats it.
    pub exact_filter: Option<Arc<dyn PhysicalExpr>>,
}

/// The options that decide what the files' bytes mean.
#[derive(Hash)]
pub(super) enum Dialect {
    Parquet { int96: Option<String> },
    Decoded { format: String, fingerprint: u64 },
    Csv { signs: [Option<u8>; 5], switches: [Option<bool>; 3] },
    Json,
}

impl Format {
    pub fn of(original: &Arc<dyn FileSource>) -> Option<Self> {
        let schema = original.table_schema().clone();
        if let Some(parquet) = original.downcast_ref::<ParquetSource>() {
            let options = parquet.table_parquet_options();
            let mut source = ParquetSource::new(schema).with_table_parquet_options(options.clone());
            if let Some(factory) = parquet.parquet_file_reader_factory() {
                source = source.with_parquet_file_reader_factory(Arc::clone(factory));
            }
            Some(Self {
                source: Arc::new(source),
                dialect: Dialect::Parquet { int96: options.global.coerce_int96.clone() },
                exact_filter: original.filter().filter(|_| options.global.pushdown_filters),
            })
        } else if let Some(decoded) = original.downcast_ref::<DecodedSource>() {
            let decoder = decoded.decoder();
            let dialect = Dialect::Decoded {
                format: decoder.format().into(),
                fingerprint: decoder.fingerprint(),
            };
            let source = Arc::new(DecodedSource::new(Arc::clone(decoder), schema));
            Some(Self { source, dialect, exact_filter: None })
        } else if let Some(csv) = original.downcast_ref::<CsvSource>() {
            let options = CsvOptions {
                has_header: Some(csv.has_header()),
                delimiter: csv.delimiter(),
                quote: csv.quote(),
                terminator: csv.terminator(),
                escape: csv.escape(),
                comment: csv.comment(),
                truncated_rows: Some(csv.truncate_rows()),
                newlines_in_values: Some(csv.newlines_in_values()),
                ..CsvOptions::default()
            };
            let dialect = Dialect::Csv {
                signs: [
                    Some(csv.delimiter()),
                    Some(csv.quote()),
                    csv.terminator(),
                    csv.escape(),
                    csv.comment(),
                ],
                switches: [options.has_header, options.truncated_rows, options.newlines_in_values],
            };
            let source = Arc::new(CsvSource::new(schema).with_csv_options(options));
            Some(Self { source, dialect, exact_filter: None })
        } else {
            // A reader of one JSON array cannot be told from one of lines. Such a file fails to
            // load, and its query then runs on the CPU.
            original.downcast_ref::<JsonSource>()?;
            let source = Arc::new(JsonSource::new(schema));
            Some(Self { source, dialect: Dialect::Json, exact_filter: None })
        }
    }
}

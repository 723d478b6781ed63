//! Files as people and programs really write them.

mod bad_records;
pub(crate) mod binary;
mod bundles;
mod calendars;
mod csv;
mod extents;
mod first_rows;
mod folders;
mod functions;
mod json;
mod names;
mod odd_parquet;
mod orders;
mod partitions;
mod small_parquet;

use pelton::{GpuMode, Wait};

use crate::support::{Folder, lines, session};

/// A table's columns and types, its rows in sorted order, and the warnings that reading it gave.
#[derive(Debug)]
struct Table {
    columns: String,
    rows: Vec<String>,
    warnings: String,
}

/// Reads one file, or with several their folder. `declaration` follows `CREATE EXTERNAL TABLE t`,
/// with `{}` for the location. If it is empty, the path is read as it is.
fn read(files: &[(&str, &[u8])], declaration: &str) -> Result<Table, String> {
    let folder = Folder::new();
    let paths: Vec<_> = files.iter().map(|(name, content)| folder.write(name, content)).collect();
    let path = if let [only] = paths.as_slice() { only.clone() } else { folder.path("") };
    let session = session(GpuMode::Off);
    let outcome = async {
        match declaration.replace("{}", &format!("LOCATION '{path}'")).as_str() {
            "" => session.register_path("t", &path).await?,
            rest => drop(session.sql(&format!("CREATE EXTERNAL TABLE t {rest}")).await?),
        }
        let frame = session.sql("FROM t").await?;
        Ok::<_, pelton::Error>((
            frame.schema(),
            frame.warnings().join("\n"),
            frame.collect().await?,
        ))
    };
    let (schema, warnings, batches) = outcome.wait().map_err(|error| error.to_string())?;
    let columns =
        schema.fields().iter().map(|field| format!("{} {}", field.name(), field.data_type()));
    let mut rows = lines(&batches);
    rows.sort();
    Ok(Table { columns: columns.collect::<Vec<_>>().join(", "), rows, warnings })
}

fn parquet(query: &str) -> Vec<u8> {
    std::fs::read(Folder::new().copy("t.parquet", query)).unwrap()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// What `COPY` writes of a query in a text format and a codec.
fn compressed(query: &str, format: &str, codec: &str) -> Vec<u8> {
    let folder = Folder::new();
    let path = folder.path("out.packed");
    let copy =
        format!("COPY ({query}) TO '{path}' STORED AS {format} OPTIONS ('compression' '{codec}')");
    crate::support::rows(&session(GpuMode::Off), &copy);
    std::fs::read(path).unwrap()
}

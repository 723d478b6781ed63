//! Makes one table of surveyed files, and reads them.

use std::collections::HashSet;
use std::io::{BufRead, Read};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use arrow::json::ReaderBuilder;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::json::JsonFormat;
use datafusion_datasource_json::utils::JsonArrayToNdjsonReader;

use super::shape::Members;
use super::survey::{Layout, Survey};
use crate::io::text::{Batches, Reader, Table, pieces};
use crate::{Error, Result};

pub(in crate::io::text) fn table(
    surveys: &[Arc<Survey>],
    declared: Option<&SchemaRef>,
) -> Result<Table> {
    let schema = match declared {
        Some(schema) => Arc::clone(schema),
        None => Arc::new(Schema::new(merge(surveys)?.fields())),
    };
    let compression = surveys.first().map(|first| first.input.compression);
    let (mut is_tidy, mut readers) = (true, Vec::<Arc<dyn Reader>>::new());
    let mut reported = HashSet::new();
    for survey in surveys {
        let input = &survey.input;
        let mut keys = Vec::new();
        for field in schema.fields() {
            let found = survey.members.find(field.name());
            let found = found.filter(|(key, _)| declared.is_some() || key == field.name());
            if let Some((key, shape)) = found {
                if shape.loses_fractions(field.data_type()) {
                    return Err(input.error(format!(
                        "'{key}' holds fractions, but is declared as {}",
                        field.data_type()
                    )));
                }
                let is_mixed = shape.needs_quoting(field.data_type());
                if is_mixed && declared.is_none() && reported.insert(key) {
                    let name = &input.name;
                    tracing::warn!(
                        "'{name}': numbers or booleans under '{key}' are read as text, since no other type holds all its values"
                    );
                }
                is_tidy &= key == field.name() && !is_mixed;
            }
            keys.push(Field::clone(field).with_name(found.map_or(field.name(), |(key, _)| key)));
        }
        is_tidy &= survey.layout == Layout::Lines && Some(input.compression) == compression;
        is_tidy &= input.encoding.is_none() && input.start == 0;
        let keys = if schema.fields().iter().map(AsRef::as_ref).eq(&keys) {
            schema.fields().clone()
        } else {
            keys.into()
        };
        readers.push(Arc::new(JsonReader {
            survey: Arc::clone(survey),
            schema: Arc::clone(&schema),
            keys,
        }));
    }
    let stock = compression.filter(|_| is_tidy).map(|compression| {
        Arc::new(JsonFormat::default().with_file_compression_type(compression.into()))
            as Arc<dyn FileFormat>
    });
    Ok(Table { schema, stock, readers })
}

fn merge(surveys: &[Arc<Survey>]) -> Result<Members> {
    let mut members = Members::default();
    for survey in surveys {
        members.merge(&survey.members).map_err(|cause| {
            let disagrees =
                |other: &&Arc<Survey>| other.members.clone().merge(&survey.members).is_err();
            let other = surveys.iter().find(disagrees).unwrap_or(&surveys[0]);
            let (first, second) = (&other.input.name, &survey.input.name);
            Error::input(format!("'{first}' and '{second}' cannot be one table: {cause}"))
        })?;
    }
    Ok(members)
}

#[derive(Debug)]
struct JsonReader {
    survey: Arc<Survey>,
    schema: SchemaRef,
    /// The schema's columns as this file spells them.
    keys: Fields,
}

impl Reader for JsonReader {
    fn read(&self, bytes: Range<u64>, columns: &[usize], batch_rows: usize) -> Result<Batches> {
        let input = self.survey.input.clone();
        let Some((start, end)) = pieces::among(&self.survey.starts, &bytes) else {
            return Ok(Box::new(std::iter::empty()));
        };
        let text = input.open(start.byte)?.take(end - start.byte);
        let text: Box<dyn BufRead + Send> = match self.survey.layout {
            Layout::Array => Box::new(JsonArrayToNdjsonReader::new(text)),
            _ => Box::new(text),
        };
        let schema = Arc::new(self.schema.project(columns).map_err(|cause| input.error(cause))?);
        let keys: Fields = columns.iter().map(|&column| Arc::clone(&self.keys[column])).collect();
        let builder = ReaderBuilder::new(Schema::new(keys).into()).with_batch_size(batch_rows);
        let batches =
            builder.with_coerce_primitive(true).build(text).map_err(|cause| input.error(cause))?;
        Ok(Box::new(batches.map(move |batch| {
            let renamed = batch.and_then(|batch| {
                let shape = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
                RecordBatch::try_new_with_options(
                    Arc::clone(&schema),
                    batch.columns().into(),
                    &shape,
                )
            });
            renamed.map_err(|cause| input.error(Error::from_engine(cause.into())))
        })))
    }
}

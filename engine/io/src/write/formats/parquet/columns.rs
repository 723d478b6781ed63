//! Chooses a writer for each column of a row group: Pelton's own where it serves, and else the library's.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef, Schema};
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, Type};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterPropertiesPtr, WriterVersion};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::ColumnDescPtr;

use super::flat::FlatWriter;
use super::values::{Numbers, Texts};

/// For what the library's writer does not count, such as the state of its compressor.
const LEAF_OVERHEAD: usize = 128 << 10;

/// Adds an encoded column to its row group.
pub(super) type Chunk =
    Box<dyn FnOnce(&mut SerializedRowGroupWriter<Vec<u8>>) -> Result<()> + Send>;

pub(super) trait ColumnWriter: Send {
    fn write(&mut self, array: &ArrayRef) -> Result<()>;

    /// About how many bytes its rows will become.
    fn encoded_bytes(&self) -> usize;

    fn memory(&self) -> usize;

    fn close(self: Box<Self>) -> Result<Chunk>;
}

/// One for each field.
pub(super) fn column_writers(
    schema: &Schema,
    file: &SerializedFileWriter<Vec<u8>>,
    factory: &ArrowRowGroupWriterFactory,
) -> Result<Vec<Box<dyn ColumnWriter>>> {
    let stored = file.schema_descr();
    let mut leaves = factory.create_column_writers(file.flushed_row_groups().len())?.into_iter();
    let mut first = 0;
    let writer = |(at, field): (usize, &FieldRef)| {
        let count = (first..stored.num_columns())
            .take_while(|&leaf| stored.get_column_root_idx(leaf) == at)
            .count();
        let library =
            LibraryWriter { field: field.clone(), leaves: leaves.by_ref().take(count).collect() };
        let own = (count == 1)
            .then(|| flat_writer(field.data_type(), stored.column(first), file.properties()));
        first += count;
        own.flatten().unwrap_or_else(|| Box::new(library))
    };
    Ok(schema.fields().iter().enumerate().map(writer).collect())
}

fn flat_writer(
    data_type: &DataType,
    column: ColumnDescPtr,
    properties: &WriterPropertiesPtr,
) -> Option<Box<dyn ColumnWriter>> {
    use Compression::{SNAPPY, UNCOMPRESSED, ZSTD};
    use DataType::*;
    let path = column.path();
    let is_usual = properties.writer_version() == WriterVersion::PARQUET_1_0
        && matches!(properties.compression(path), UNCOMPRESSED | SNAPPY | ZSTD(_))
        && properties.statistics_enabled(path) == EnabledStatistics::Page
        && (properties.encoding(path).is_none()
            && properties.bloom_filter_properties(path).is_none())
        && properties.content_defined_chunking().is_none();
    let (stored_as, properties) = (column.physical_type(), properties.clone());
    let width =
        if stored_as == Type::FIXED_LEN_BYTE_ARRAY { column.type_length() as usize } else { 16 };
    Some(match data_type {
        _ if !is_usual => return None,
        Int32 | Date32 | Time32(_) => {
            FlatWriter::boxed(Numbers::<i32>::new(stored_as, width), column, properties)
        }
        Int64 | Timestamp(..) | Time64(_) => {
            FlatWriter::boxed(Numbers::<i64>::new(stored_as, width), column, properties)
        }
        Decimal128(..) => {
            FlatWriter::boxed(Numbers::<i128>::new(stored_as, width), column, properties)
        }
        Utf8 | LargeUtf8 | Utf8View => FlatWriter::boxed(Texts::default(), column, properties),
        _ => return None,
    })
}

struct LibraryWriter {
    field: FieldRef,
    leaves: Vec<ArrowColumnWriter>,
}

impl ColumnWriter for LibraryWriter {
    fn write(&mut self, array: &ArrayRef) -> Result<()> {
        let mut pairs = self.leaves.iter_mut().zip(compute_leaves(&self.field, array)?);
        pairs.try_for_each(|(writer, leaf)| writer.write(&leaf))
    }

    fn encoded_bytes(&self) -> usize {
        self.leaves.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum()
    }

    fn memory(&self) -> usize {
        self.leaves.iter().map(|leaf| leaf.memory_size() + LEAF_OVERHEAD).sum()
    }

    fn close(self: Box<Self>) -> Result<Chunk> {
        let chunks =
            self.leaves.into_iter().map(ArrowColumnWriter::close).collect::<Result<Vec<_>>>()?;
        Ok(Box::new(|group| {
            chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(group))
        }))
    }
}

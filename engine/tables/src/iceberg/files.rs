//! Turns a snapshot into the table's columns and files, each with the deletes that apply to it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::concat;
use arrow::datatypes::{DataType, Fields};
use datafusion::common::ScalarValue;
use iceberg::spec::{NameMapping, PartitionSpec, Schema};
use itertools::Itertools;
use pelton_base::Result;
use pelton_base::error::Plain;
use pelton_io::logged::{
    Bounds, Constant, Contents, DataFile, DeleteFile, Deletes, PartitionField, Transform, readable,
};

use super::manifests::{self, Content, Entry, Listed, Manifest};
use super::metadata::Metadata;
use super::schema;
use super::table_json::Snapshot;

/// Where a data file is recorded: its manifest, and its path as that has it.
pub(super) type Origin = (Arc<str>, String);

fn partitioning(spec: &PartitionSpec, ids: &HashMap<i32, usize>) -> Arc<[PartitionField]> {
    let field = |own: &iceberg::spec::PartitionField| {
        let (column, transform) = ids
            .get(&own.source_id)
            .map_or((0, Transform::Unknown), |at| (*at, schema::transform(own.transform)));
        PartitionField { name: own.name.clone(), column, transform }
    };
    spec.fields().iter().map(field).collect()
}

/// The deletes of one file, and the sequence number up to which they apply.
type Applying = Vec<(i64, Arc<Deletes>)>;
/// The id of a partitioning, and a value in each of its fields.
type Partition = (i32, Vec<ScalarValue>);

#[derive(Default)]
struct DeleteIndex {
    /// By their data files, each with the count of its rows.
    vectors: HashMap<String, (Arc<Deletes>, u64)>,
    positions_by_file: HashMap<String, Vec<(i64, DeleteFile)>>,
    positions: HashMap<Partition, Vec<(i64, DeleteFile)>>,
    equalities: HashMap<Partition, Applying>,
    equalities_everywhere: Applying,
}

impl DeleteIndex {
    /// Also gives the count of the deleted rows, if that is known.
    fn of(&self, file: &Entry, spec: i32) -> (Vec<Arc<Deletes>>, Option<u64>) {
        let (partition, vector) = ((spec, file.partition.clone()), self.vectors.get(&file.path));
        // A vector holds all earlier positions.
        let lists = self
            .positions_by_file
            .get(&file.path)
            .into_iter()
            .chain(self.positions.get(&partition))
            .flatten();
        let lists = lists.filter(|(sequence, _)| vector.is_none() && file.sequence <= *sequence);
        let mut all = Vec::from_iter(lists.map(|(_, own)| {
            Arc::new(Deletes::Positions { file: own.clone(), name: file.path.clone() })
        }));
        let equalities = self
            .equalities
            .get(&partition)
            .into_iter()
            .flatten()
            .chain(&self.equalities_everywhere);
        all.extend(
            equalities
                .filter(|(sequence, _)| file.sequence < *sequence)
                .map(|(_, own)| Arc::clone(own)),
        );
        let count = all.is_empty().then(|| vector.map_or(0, |(_, rows)| *rows));
        all.extend(vector.map(|(own, _)| Arc::clone(own)));
        (all, count)
    }
}

pub(super) struct Planner<'a> {
    metadata: &'a Metadata,
    names: Option<NameMapping>,
    /// Each column's position by its id.
    ids: HashMap<i32, usize>,
    contents: Contents,
}

impl<'a> Planner<'a> {
    pub fn new(metadata: &'a Metadata, columns: &Schema) -> Result<Self> {
        let (table, folder) = (&metadata.table, &metadata.folder);
        let names = table
            .properties
            .get("schema.name-mapping.default")
            .map(|json| serde_json::from_str(json))
            .transpose();
        let names: Option<NameMapping> =
            names.map_err(|cause| folder.error(format!("its name mapping is damaged: {cause}")))?;
        let known = names.as_ref().map(|all| Vec::from_iter(all.fields()));
        let fields = columns.as_struct().fields();
        let each = fields.iter().map(|field| schema::column(field, known.as_deref()));
        let (columns, mappings): (Vec<_>, Vec<_>) = each
            .collect::<Result<Vec<_>, _>>()
            .map_err(|cause| folder.error(cause))?
            .into_iter()
            .unzip();
        let ids = HashMap::from_iter(fields.iter().map(|field| field.id).zip(0..));
        if ids.len() != fields.len() || fields.is_empty() {
            return Err(folder.error("its schema has no column, or two with one id"));
        }
        let contents = Contents {
            format: "iceberg",
            folder: folder.clone(),
            identity: table.table_uuid.clone().unwrap_or_default(),
            bounds: vec![None; columns.len()],
            columns: columns.into(),
            mappings,
            goes_by_id: true,
            partitioning: partitioning(metadata.spec(), &ids),
            stores_partition_columns: true,
            data_folder: "data/",
            properties: table.properties.clone(),
            layout: format!(
                "{:?}",
                (
                    &table.table_uuid,
                    table.format_version,
                    table.current_schema_id,
                    table.default_spec_id
                )
            ),
            files: Vec::new(),
        };
        Ok(Self { metadata, names, ids, contents })
    }

    pub async fn plan(mut self, snapshot: Option<&Snapshot>) -> Result<(Contents, Vec<Origin>)> {
        let Some(snapshot) = snapshot else { return Ok((self.contents, Vec::new())) };
        let (table, folder) = (&self.metadata.table, &self.metadata.folder);
        if snapshot.key_id.is_some() {
            return Err(folder.error("encrypted Iceberg tables are not supported"));
        }
        let listed = Arc::new(match &snapshot.manifest_list {
            Some(list) => {
                let read = |_, bytes| manifests::read_list(&bytes).map_err(damaged);
                folder.read_each(vec![self.metadata.locate(list)?], read).await?.remove(0)
            }
            None if self.metadata.specs.len() > 1 => {
                return Err(folder.error("a snapshot without a list of manifests is not supported"));
            }
            None => Vec::from_iter(snapshot.manifests.iter().map(|path| Listed {
                path: path.clone(),
                spec: table.default_spec_id,
                sequence: 0,
            })),
        });
        let specs = HashMap::<_, _>::from_iter(
            self.metadata.specs.iter().map(|(id, spec)| (*id, partitioning(spec, &self.ids))),
        );
        let mut manifests = self.read_manifests(&listed, &specs).await?;
        let mut deletes = DeleteIndex::default();
        for (manifest, Listed { spec, .. }) in manifests.iter_mut().zip(listed.iter()) {
            for entry in &manifest.entries {
                if entry.is_encrypted || !(entry.format == "parquet" || entry.vector.is_some()) {
                    let kind = if entry.is_encrypted {
                        "encrypted".into()
                    } else {
                        entry.format.to_uppercase()
                    };
                    return Err(
                        folder.error(format!("{kind} files in an Iceberg table are not supported"))
                    );
                }
            }
            for entry in manifest.entries.extract_if(.., |entry| entry.content != Content::Data) {
                self.index(entry, (*spec, &specs[spec]), &mut deletes)?;
            }
        }
        for (at, bounds) in self.contents.bounds.iter_mut().enumerate() {
            let all = |part: fn(&Bounds) -> &ArrayRef| {
                concat(&Vec::from_iter(manifests.iter().map(|own| part(&own.bounds[at]).as_ref())))
                    .ok()
            };
            *bounds = (|| {
                Some(Bounds {
                    min: all(|own| &own.min)?,
                    max: all(|own| &own.max)?,
                    nulls: all(|own| &own.nulls)?,
                })
            })();
        }
        let mut origins = Vec::new();
        for (manifest, Listed { path, spec, .. }) in manifests.into_iter().zip(listed.iter()) {
            let manifest_path = Arc::<str>::from(path.as_str());
            for entry in manifest.entries {
                let (deletes, deleted_rows) = deletes.of(&entry, *spec);
                self.contents.files.push(DataFile {
                    path: self.metadata.locate(&entry.path)?,
                    size: entry.size,
                    rows: Some(entry.rows),
                    deleted_rows,
                    deletes,
                    partitioning: Arc::clone(&specs[spec]),
                    partition: entry.partition,
                });
                origins.push((Arc::clone(&manifest_path), entry.path));
            }
        }
        Ok((self.contents, origins))
    }

    async fn read_manifests(
        &self,
        listed: &Arc<Vec<Listed>>,
        specs: &HashMap<i32, Arc<[PartitionField]>>,
    ) -> Result<Vec<Manifest>> {
        let columns: Fields = self.contents.columns.clone();
        let type_of = |key: &PartitionField| {
            let source = readable(&columns[key.column]);
            (!matches!(key.transform, Transform::Unknown | Transform::Void))
                .then(|| key.transform.result_type(source.data_type()))
        };
        let types: HashMap<i32, Vec<Option<DataType>>> =
            specs.iter().map(|(id, keys)| (*id, keys.iter().map(type_of).collect())).collect();
        let paths =
            listed.iter().map(|own| self.metadata.locate(&own.path)).collect::<Result<_>>()?;
        let (listed, ids) = (Arc::clone(listed), self.ids.clone());
        let read = move |at: usize, bytes| {
            let types = types
                .get(&listed[at].spec)
                .ok_or("its partitioning is not in the table's metadata")?;
            manifests::read(&bytes, &listed[at], types, (&columns, &ids)).map_err(damaged)
        };
        self.metadata.folder.read_each(paths, read).await
    }

    fn index(
        &self,
        entry: Entry,
        (spec, keys): (i32, &[PartitionField]),
        all: &mut DeleteIndex,
    ) -> Result<()> {
        let file = DeleteFile { path: self.metadata.locate(&entry.path)?.into(), size: entry.size };
        match (entry.content, entry.referenced, entry.vector) {
            (Content::Positions, Some(data), Some((offset, length))) => {
                // The length and the checksum count here, but not in Delta's log.
                let vector =
                    Deletes::Vector { path: file.path, offset, length: length.saturating_sub(8) };
                all.vectors.insert(data, (vector.into(), entry.rows));
            }
            (Content::Positions, Some(data), None) => {
                all.positions_by_file.entry(data).or_default().push((entry.sequence, file))
            }
            (Content::Positions, None, None) => all
                .positions
                .entry((spec, entry.partition))
                .or_default()
                .push((entry.sequence, file)),
            (Content::Equalities, ..) if !entry.equality_ids.is_empty() => {
                let columns = entry
                    .equality_ids
                    .iter()
                    .sorted()
                    .map(|&id| self.key_column(id))
                    .collect::<Result<_>>()?;
                let own = match keys.iter().all(|key| key.transform == Transform::Void) {
                    true => &mut all.equalities_everywhere,
                    false => all.equalities.entry((spec, entry.partition)).or_default(),
                };
                own.push((entry.sequence, Deletes::Equal { file, columns }.into()));
            }
            _ => {
                return Err(self.metadata.folder.error(format!(
                    "the deletes in '{}' do not say what they apply to",
                    entry.path
                )));
            }
        }
        Ok(())
    }

    /// A column that rows are deleted by. It may have been dropped since.
    fn key_column(&self, id: i32) -> Result<(pelton_io::logged::Mapping, Constant)> {
        let (table, folder) = (&self.metadata.table, &self.metadata.folder);
        let (column, mapping) = match self.ids.get(&id) {
            Some(&at) => {
                (self.contents.columns[at].as_ref().clone(), self.contents.mappings[at].clone())
            }
            None => {
                let field = table.any_column(id).ok_or_else(|| {
                    folder.error("equality deletes by a field within a column are not supported")
                })?;
                let known = self.names.as_ref().map(|all| Vec::from_iter(all.fields()));
                schema::column(&field, known.as_deref()).map_err(|cause| folder.error(cause))?
            }
        };
        Ok((mapping, Constant(ScalarValue::try_from(readable(&column).data_type()).plain()?)))
    }
}

fn damaged(cause: Box<dyn std::error::Error>) -> String {
    format!("it is damaged, or no manifest of Iceberg's ({cause})")
}

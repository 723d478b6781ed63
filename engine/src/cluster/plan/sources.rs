//! The leaves of a task's plan as messages.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{DataFusionError, Result, ScalarValue, internal_datafusion_err};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::{AcrossPartitions, ConstExpr, EquivalenceProperties, LexOrdering};
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::from_proto::{
    parse_physical_exprs, parse_physical_sort_exprs, parse_protobuf_file_scan_config,
    parse_protobuf_partitioning, parse_table_schema_from_proto,
};
use datafusion_proto::physical_plan::to_proto::{
    serialize_file_scan_config, serialize_partitioning, serialize_physical_exprs,
    serialize_physical_sort_exprs,
};
use datafusion_proto::physical_plan::{PhysicalPlanDecodeContext, PhysicalProtoConverterExtension};
use datafusion_proto::protobuf;
use pelton_base::plans::{PhysicalPlan, source_of};
use pelton_cluster::shuffle::ShuffleReadExec;
use pelton_io::wire::{decode_source, encode_source, restore_fetching};
use prost::Message;

use super::codec::{Converter, ENCODER};
use crate::task::FlowSource;

fn required<T>(field: Option<T>) -> Result<T> {
    field.ok_or_else(|| internal_datafusion_err!("a plan lacks a field"))
}

/// A scan of files, with what DataFusion's own message leaves out.
#[derive(Message)]
pub(super) struct Scan {
    /// The scan, if its format is DataFusion's.
    #[prost(message, optional, tag = "1")]
    stock: Option<protobuf::PhysicalPlanNode>,
    /// The scan and its format otherwise.
    #[prost(message, optional, tag = "2")]
    files: Option<protobuf::FileScanExecConf>,
    #[prost(bytes, tag = "3")]
    format: Vec<u8>,
    #[prost(message, repeated, tag = "4")]
    versions: Vec<FileVersion>,
    #[prost(bool, tag = "5")]
    preserve_order: bool,
}

#[derive(Message)]
struct FileVersion {
    #[prost(string, optional, tag = "1")]
    e_tag: Option<String>,
    #[prost(string, optional, tag = "2")]
    version: Option<String>,
}

impl Scan {
    pub fn of(plan: &PhysicalPlan, scan: &FileScanConfig, converter: &Converter) -> Result<Self> {
        let files = scan.file_groups.iter().flat_map(FileGroup::iter).map(|file| &file.object_meta);
        let versions = files
            .map(|file| FileVersion { e_tag: file.e_tag.clone(), version: file.version.clone() });
        let mut message = Self {
            versions: versions.collect(),
            preserve_order: scan.preserve_order,
            ..Self::default()
        };
        let format = encode_source(scan.file_source.as_ref(), &scan.file_groups)?;
        match format {
            Some(format) => {
                message.format = format;
                message.files = Some(serialize_file_scan_config(scan, &ENCODER, converter)?);
            }
            None => message.stock = Some(converter.as_stock(plan)?),
        }
        Ok(message)
    }

    pub fn into_plan(
        self,
        context: &PhysicalPlanDecodeContext,
        converter: &Converter,
    ) -> Result<PhysicalPlan> {
        let mut scan = match self.files {
            Some(files) => {
                let format = decode_source(&self.format, parse_table_schema_from_proto(&files)?)?;
                parse_protobuf_file_scan_config(&files, context, converter, format)?
            }
            None => {
                let plan = converter.proto_to_execution_plan(&required(self.stock)?, context)?;
                required(source_of::<FileScanConfig>(&plan))?.clone()
            }
        };
        let mut versions = self.versions.into_iter();
        for group in &mut scan.file_groups {
            for (at, FileVersion { e_tag, version }) in (0..group.len()).zip(&mut versions) {
                let file = &mut group[at].object_meta;
                (file.e_tag, file.version) = (e_tag, version);
            }
        }
        restore_fetching(&mut scan, context.task_ctx())?;
        scan.preserve_order = self.preserve_order;
        Ok(DataSourceExec::from_data_source(scan))
    }
}

/// Tasks of a dataset or a MapReduce job.
#[derive(Message)]
pub(super) struct Flow {
    #[prost(bytes, tag = "1")]
    work: Vec<u8>,
    #[prost(message, optional, tag = "2")]
    schema: Option<protobuf::Schema>,
}

impl Flow {
    pub fn of(source: &FlowSource) -> Result<Self> {
        let work = postcard::to_stdvec(&source.work).map_err(unreadable)?;
        Ok(Self { work, schema: Some(source.schema.as_ref().try_into()?) })
    }

    pub fn into_plan(self) -> Result<PhysicalPlan> {
        let work = postcard::from_bytes(&self.work).map_err(unreadable)?;
        let schema = Arc::new(Schema::try_from(&required(self.schema)?)?);
        Ok(DataSourceExec::from_data_source(FlowSource { work, schema }))
    }
}

/// A shuffle's reader, with all that is known of its rows: the operators above were chosen by that.
#[derive(Message)]
pub(super) struct ShuffleRead {
    #[prost(bytes, tag = "1")]
    part: Vec<u8>,
    #[prost(message, optional, tag = "2")]
    schema: Option<protobuf::Schema>,
    #[prost(message, optional, tag = "3")]
    partitioning: Option<protobuf::Partitioning>,
    #[prost(message, repeated, tag = "4")]
    keys: Vec<protobuf::PhysicalSortExprNode>,
    #[prost(message, repeated, tag = "5")]
    orders: Vec<protobuf::PhysicalSortExprNodeCollection>,
    #[prost(message, repeated, tag = "6")]
    equals: Vec<Equal>,
    #[prost(message, repeated, tag = "7")]
    constants: Vec<Constant>,
    #[prost(message, optional, tag = "8")]
    constraints: Option<datafusion_proto::generated::datafusion_common::Constraints>,
}

#[derive(Message)]
struct Equal {
    #[prost(message, repeated, tag = "1")]
    exprs: Vec<protobuf::PhysicalExprNode>,
}

#[derive(Message)]
struct Constant {
    #[prost(message, optional, tag = "1")]
    expr: Option<protobuf::PhysicalExprNode>,
    #[prost(bool, tag = "2")]
    is_uniform: bool,
    #[prost(message, optional, tag = "3")]
    value: Option<protobuf::ScalarValue>,
}

impl ShuffleRead {
    pub fn of(reader: &ShuffleReadExec, converter: &Converter) -> Result<Self> {
        let (known, partitioning) =
            (&reader.properties().eq_properties, &reader.properties().partitioning);
        let order =
            |keys: &LexOrdering| serialize_physical_sort_exprs(keys.clone(), &ENCODER, converter);
        let orders = known.oeq_class().iter().map(|keys| {
            Ok(protobuf::PhysicalSortExprNodeCollection { physical_sort_expr_nodes: order(keys)? })
        });
        let equals = known.eq_group().iter().map(|class| {
            Ok(Equal { exprs: serialize_physical_exprs(class.iter(), &ENCODER, converter)? })
        });
        let constants = known.constants().into_iter().map(|constant| {
            let expr = Some(converter.physical_expr_to_proto(&constant.expr, &ENCODER)?);
            Ok(match &constant.across_partitions {
                AcrossPartitions::Heterogeneous => {
                    Constant { expr, is_uniform: false, value: None }
                }
                AcrossPartitions::Uniform(value) => {
                    let value = value.as_ref().map(TryInto::try_into).transpose()?;
                    Constant { expr, is_uniform: true, value }
                }
            })
        });
        Ok(Self {
            part: serde_json::to_vec(&reader.part).map_err(unreadable)?,
            schema: Some(reader.schema().as_ref().try_into()?),
            partitioning: Some(serialize_partitioning(partitioning, &ENCODER, converter)?),
            keys: reader.keys.as_ref().map(order).transpose()?.unwrap_or_default(),
            orders: orders.collect::<Result<_>>()?,
            equals: equals.collect::<Result<_>>()?,
            constants: constants.collect::<Result<_>>()?,
            constraints: Some(known.constraints().clone().into()),
        })
    }

    pub fn into_plan(
        self,
        context: &PhysicalPlanDecodeContext,
        converter: &Converter,
    ) -> Result<PhysicalPlan> {
        let schema = Arc::new(Schema::try_from(&required(self.schema)?)?);
        let order = |keys: &[_]| parse_physical_sort_exprs(keys, context, &schema, converter);
        let mut known = EquivalenceProperties::new(Arc::clone(&schema))
            .with_constraints(required(self.constraints)?.into());
        for class in &self.equals {
            for pair in parse_physical_exprs(&class.exprs, context, &schema, converter)?.windows(2)
            {
                known.add_equal_conditions(Arc::clone(&pair[0]), Arc::clone(&pair[1]))?;
            }
        }
        for Constant { expr, is_uniform, value } in self.constants {
            let expr = converter.proto_to_physical_expr(&required(expr)?, &schema, context)?;
            let across = match is_uniform {
                true => AcrossPartitions::Uniform(
                    value.as_ref().map(ScalarValue::try_from).transpose()?,
                ),
                false => AcrossPartitions::Heterogeneous,
            };
            known.add_constants([ConstExpr::new(expr, across)])?;
        }
        for keys in &self.orders {
            known.add_ordering(order(&keys.physical_sort_expr_nodes)?);
        }
        let partitioning =
            parse_protobuf_partitioning(self.partitioning.as_ref(), context, &schema, converter)?;
        let part = serde_json::from_slice(&self.part).map_err(unreadable)?;
        let keys = LexOrdering::new(order(&self.keys)?);
        Ok(Arc::new(ShuffleReadExec::new(part, keys, known, required(partitioning)?)))
    }
}

fn unreadable(cause: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(cause.into())
}

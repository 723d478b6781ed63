//! A task's plan as bytes: DataFusion's protobuf, with Pelton's own nodes and functions added.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::datatypes::Schema;
use bytes::Bytes;
use datafusion::common::{DataFusionError, Result, ScalarValue, internal_err, not_impl_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, HigherOrderUDF, ScalarUDF};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::explain::ExplainExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr_with_converter;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalPlanNodeExt,
    PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::physical_expr_node::ExprType;
use datafusion_proto::protobuf::physical_plan_node::PhysicalPlanType;
use datafusion_proto::protobuf::{
    PhysicalExprNode, PhysicalExtensionExprNode, PhysicalExtensionNode, PhysicalPlanNode,
};
use pelton_base::Error;
use pelton_base::plans::{PhysicalPlan, source_of};
use pelton_io::stores::is_shared;
use pelton_io::write::wire::{decode_writer, encode_writer};
use pelton_operators::{ReuseExec, SharedRows};
use pelton_sql::wire as built_in;
use prost::Message;

use super::piece::once_for_each;
use super::sources::{Flow, Scan, ShuffleRead};
use super::unsendable::loss;
use super::{PlainWindows, Stage, Subquery, leaves};
use crate::functions::wire as users;
use crate::task::FlowSource;

/// Protobuf reads at most 100 messages inside each other, so every few levels start a new one.
const LEVELS_A_MESSAGE: usize = 12;

/// The value of each subquery that is a stage, by that stage, if it gave a row.
pub(crate) type Values = HashMap<usize, Option<ScalarValue>>;

/// Each task's plan, and the stages of the subqueries whose values they need.
pub(crate) fn encode(stage: &Stage, subqueries: &[Subquery]) -> Result<(Vec<Bytes>, Vec<usize>)> {
    let converter = Converter { subqueries, ..Converter::default() };
    let plans = once_for_each(&stage.plans, |plan| {
        Ok(converter.execution_plan_to_proto(plan, &ENCODER)?.encode_to_vec().into())
    })?;
    Ok((plans, converter.needed.into_inner().into_iter().collect()))
}

pub(crate) fn decode(
    plan: &[u8],
    values: Values,
    context: &TaskContext,
    allows_user_code: bool,
) -> Result<PhysicalPlan> {
    let functions = Functions { allows_user_code };
    let context = PhysicalPlanDecodeContext::new(context, &functions);
    Converter { functions, values, ..Converter::default() }
        .proto_to_execution_plan(&read(plan)?, &context)
}

/// Why this one operator cannot run on a worker, whatever its inputs.
pub(crate) fn why_not_sendable(
    node: &PhysicalPlan,
    windows: &PlainWindows,
) -> Option<&'static str> {
    const NO_FORM: &str = "it cannot be sent to a worker";
    if let Some(scan) = source_of::<FileScanConfig>(node) {
        return (!is_shared(&scan.object_store_url))
            .then_some("only the client can read its input");
    }
    if node.is::<RecursiveQueryExec>() {
        return Some("a recursive query runs again in each round");
    }
    if node.is::<AnalyzeExec>() || node.is::<ExplainExec>() || node.is::<DataSinkExec>() {
        return Some(NO_FORM);
    }
    if let Some(reason) = loss(node, windows) {
        return Some(reason);
    }
    let alone = Converter { skips_inputs: true, ..Converter::default() };
    let is_table =
        source_of::<MemorySourceConfig>(node).is_some() || source_of::<FlowSource>(node).is_some();
    (!is_table && alone.plan_to_proto(node).is_err()).then_some(NO_FORM)
}

/// What a plan's extension node holds.
#[derive(Message)]
struct Extension {
    #[prost(oneof = "Own", tags = "1, 2, 3, 4, 5, 6")]
    own: Option<Own>,
}

#[derive(prost::Oneof)]
enum Own {
    #[prost(bytes, tag = "1")]
    Deeper(Vec<u8>),
    #[prost(message, tag = "2")]
    Scan(Box<Scan>),
    #[prost(message, tag = "3")]
    ShuffleRead(Box<ShuffleRead>),
    #[prost(bytes, tag = "4")]
    Writer(Vec<u8>),
    #[prost(message, tag = "5")]
    Flow(Box<Flow>),
    #[prost(uint64, tag = "6")]
    Reuse(u64),
}

impl Own {
    fn over(self, inputs: Vec<PhysicalPlanNode>) -> PhysicalPlanNode {
        let node =
            PhysicalExtensionNode { node: Extension { own: Some(self) }.encode_to_vec(), inputs };
        PhysicalPlanNode { physical_plan_type: Some(PhysicalPlanType::Extension(node)) }
    }
}

fn read<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    M::decode(bytes).map_err(|cause| DataFusionError::External(cause.into()))
}

#[derive(Default)]
pub(super) struct Converter<'a> {
    skips_inputs: bool,
    depth: Cell<usize>,
    functions: Functions,
    subqueries: &'a [Subquery],
    /// The stages of those that have been met.
    needed: RefCell<BTreeSet<usize>>,
    values: Values,
    repeated: RefCell<HashMap<u64, Arc<SharedRows>>>,
}

impl Converter<'_> {
    /// Also says whether the level starts a new message.
    fn one_level_down<T>(&self, convert: impl FnOnce() -> Result<T>) -> Result<(T, bool)> {
        let depth = self.depth.get() + 1;
        self.depth.set(depth);
        let converted = convert();
        self.depth.set(depth - 1);
        Ok((converted?, depth.is_multiple_of(LEVELS_A_MESSAGE)))
    }

    fn plan_to_proto(&self, plan: &PhysicalPlan) -> Result<PhysicalPlanNode> {
        if let Some(scan) = source_of(plan) {
            Ok(Own::Scan(Scan::of(plan, scan, self)?.into()).over(Vec::new()))
        } else if let Some(table) = source_of::<MemorySourceConfig>(plan) {
            self.as_stock(&leaves::some_batches(table, 0..table.partitions().len())?)
        } else if let Some(flow) = source_of(plan) {
            Ok(Own::Flow(Flow::of(flow)?.into()).over(Vec::new()))
        } else if let Some(reader) = plan.downcast_ref() {
            Ok(Own::ShuffleRead(ShuffleRead::of(reader, self)?.into()).over(Vec::new()))
        } else if let Some(writer) = encode_writer(plan.as_ref())? {
            let input = self.execution_plan_to_proto(plan.children()[0], &ENCODER)?;
            Ok(Own::Writer(writer).over(vec![input]))
        } else if let Some(copy) = plan.downcast_ref::<ReuseExec>() {
            let input = self.execution_plan_to_proto(plan.children()[0], &ENCODER)?;
            Ok(Own::Reuse(copy.number() as u64).over(vec![input]))
        } else {
            self.as_stock(plan)
        }
    }

    /// The number of a subquery's stage, with the null that stands for no row.
    fn value_of_stage(&self, stage: usize, expr: &PhysicalExprRef) -> Result<PhysicalExprNode> {
        self.needed.borrow_mut().insert(stage);
        let null = Literal::new(ScalarValue::try_from(expr.data_type(&Schema::empty())?)?);
        let inputs = vec![self.physical_expr_to_proto(&(Arc::new(null) as _), &ENCODER)?];
        let node = PhysicalExtensionExprNode { expr: (stage as u64).encode_to_vec(), inputs };
        Ok(PhysicalExprNode { expr_id: None, expr_type: Some(ExprType::Extension(node)) })
    }

    pub fn as_stock(&self, plan: &PhysicalPlan) -> Result<PhysicalPlanNode> {
        PhysicalPlanNode::try_from_physical_plan_with_converter(Arc::clone(plan), &ENCODER, self)
    }
}

impl PhysicalProtoConverterExtension for Converter<'_> {
    fn execution_plan_to_proto(
        &self,
        plan: &PhysicalPlan,
        _: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalPlanNode> {
        if self.skips_inputs {
            return Ok(PhysicalPlanNode::default());
        }
        Ok(match self.one_level_down(|| self.plan_to_proto(plan))? {
            (node, true) => Own::Deeper(node.encode_to_vec()).over(Vec::new()),
            (node, false) => node,
        })
    }

    fn proto_to_execution_plan(
        &self,
        proto: &PhysicalPlanNode,
        context: &PhysicalPlanDecodeContext,
    ) -> Result<PhysicalPlan> {
        let Some(PhysicalPlanType::Extension(extension)) = &proto.physical_plan_type else {
            return self.default_proto_to_execution_plan(proto, context);
        };
        match (read::<Extension>(&extension.node)?.own, extension.inputs.as_slice()) {
            (Some(Own::Deeper(node)), []) => self.proto_to_execution_plan(&read(&node)?, context),
            (Some(Own::Scan(scan)), []) => scan.into_plan(context, self),
            (Some(Own::ShuffleRead(reader)), []) => reader.into_plan(context, self),
            (Some(Own::Flow(flow)), []) => self.functions.permit().and_then(|()| flow.into_plan()),
            (Some(Own::Writer(writer)), [input]) => {
                let input = self.proto_to_execution_plan(input, context)?;
                decode_writer(&writer, input)
            }
            (Some(Own::Reuse(number)), [input]) => {
                let input = self.proto_to_execution_plan(input, context)?;
                let mut repeated = self.repeated.borrow_mut();
                let rows = repeated.entry(number).or_insert_with(|| SharedRows::new(number as _));
                Ok(Arc::new(ReuseExec::new(input, Arc::clone(rows))))
            }
            _ => internal_err!("a plan has an unknown node"),
        }
    }

    fn physical_expr_to_proto(
        &self,
        expr: &PhysicalExprRef,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalExprNode> {
        let subquery = expr.downcast_ref::<ScalarSubqueryExpr>();
        if let Some(own) =
            subquery.and_then(|of| self.subqueries.iter().find(|own| own.is_read_by(of)))
        {
            return self.value_of_stage(own.stage, expr);
        }
        // A subquery that the client has run has its value by now.
        #[allow(deprecated)]
        let value = subquery.and_then(|of| of.results().get(of.index()));
        let expr = value.map_or_else(|| Arc::clone(expr), |value| Arc::new(Literal::new(value)));
        let convert = || serialize_physical_expr_with_converter(&expr, codec, self);
        Ok(match self.one_level_down(convert)? {
            (node, true) => {
                let deeper =
                    PhysicalExtensionExprNode { expr: node.encode_to_vec(), inputs: Vec::new() };
                PhysicalExprNode { expr_id: None, expr_type: Some(ExprType::Extension(deeper)) }
            }
            (node, false) => node,
        })
    }

    fn proto_to_physical_expr(
        &self,
        proto: &PhysicalExprNode,
        schema: &Schema,
        context: &PhysicalPlanDecodeContext,
    ) -> Result<PhysicalExprRef> {
        match &proto.expr_type {
            Some(ExprType::Extension(subquery)) if let [null] = &subquery.inputs[..] => {
                match self.values.get(&(read::<u64>(&subquery.expr)? as usize)) {
                    Some(Some(value)) => Ok(Arc::new(Literal::new(value.clone()))),
                    Some(None) => self.proto_to_physical_expr(null, schema, context),
                    None => internal_err!("a task lacks the value of a subquery"),
                }
            }
            Some(ExprType::Extension(deeper)) => {
                self.proto_to_physical_expr(&read(&deeper.expr)?, schema, context)
            }
            _ => self.default_proto_to_physical_expr(proto, schema, context),
        }
    }
}

/// Users' functions, and those that Pelton's corrections put in place of DataFusion's.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Functions {
    allows_user_code: bool,
}

pub(super) const ENCODER: Functions = Functions { allows_user_code: false };

impl Functions {
    fn permit(self) -> Result<()> {
        const REFUSAL: &str = "a worker on a network without TLS runs no programs, commands or \
                               kernels. Use --tls, or start it with --allow-user-code";
        if self.allows_user_code { Ok(()) } else { Err(Error::cluster(REFUSAL).into_engine()) }
    }
}

impl PhysicalExtensionCodec for Functions {
    fn try_encode(
        &self,
        node: PhysicalPlan,
        _: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        not_impl_err!("sending {}", node.name())
    }

    fn try_decode(
        &self,
        _: &[u8],
        _: &[PhysicalPlan],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<PhysicalPlan> {
        internal_err!("a plan has an unknown node")
    }

    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        let own = users::encode_function(function).transpose();
        own.unwrap_or_else(|| built_in::encode_function(function)).map(|own| *bytes = own)
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        match users::is_users(bytes) {
            true => self.permit().and_then(|()| users::decode_function(bytes)),
            false => pelton_io::wire::decode_function(name)
                .map_or_else(|| built_in::decode_function(name, bytes), Ok),
        }
    }

    fn try_decode_higher_order_function(
        &self,
        name: &str,
        _: &[u8],
    ) -> Result<Arc<HigherOrderUDF>> {
        built_in::decode_higher_order_function(name)
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, bytes: &mut Vec<u8>) -> Result<()> {
        *bytes = users::encode_aggregate(function)?
            .unwrap_or_else(|| built_in::encode_aggregate(function));
        Ok(())
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        match users::is_users(bytes) {
            true => self.permit().and_then(|()| users::decode_aggregate(bytes)),
            false => built_in::decode_aggregate(name, bytes),
        }
    }
}

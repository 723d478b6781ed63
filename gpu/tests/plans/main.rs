//! Plans of the IR, with no DataFusion: what each operator gives, and the three steps to run one.

mod operators;
mod steps;
mod tables;

use std::io::Write;
use std::sync::Arc;

use pelton_gpu::Device;
use pelton_gpu::ir::{Comparison, Expr, Join, JoinKind, Literal, Plan};
use pelton_gpu::runtime::choose;

fn device(budget: Option<u64>) -> Option<Arc<Device>> {
    match choose(None, true) {
        Ok(info) => Some(Device::open(&info, budget).unwrap()),
        Err(error) => {
            assert!(std::env::var_os("PELTON_REQUIRE_DEVICE").is_none(), "{error}");
            // `eprintln!` would be captured and hidden.
            writeln!(std::io::stderr(), "a device test did not run: {error}").ok();
            None
        }
    }
}

fn number(value: i128) -> Expr {
    Expr::Literal(Literal::Int(value))
}

fn below(column: usize, bound: i128) -> Expr {
    Expr::Column(column).compare(Comparison::Less, number(bound))
}

/// On the first column of each side.
fn join(build: Arc<Plan>, probe: Arc<Plan>, kind: JoinKind) -> Arc<Plan> {
    Plan::join(Join { build, probe, keys: vec![(0, 0)], nulls_match: false, residual: None, kind })
}

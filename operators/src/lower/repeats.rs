//! Makes one join of those that differ only in the columns that are read of them, as the readings of a
//! `WITH` table do. The device computes a join that it meets again only once.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use pelton_gpu::ir::{Existence, Expr, Join, JoinKind, Operator, Plan};

use super::{FileScan, Input, Lowering};

/// Each join is tried against all earlier ones.
const MOST_JOINS: usize = 64;

/// A plan with the rows of two others, and the place in it of each one's columns.
struct Fused {
    plan: Arc<Plan>,
    columns: [Vec<usize>; 2],
}

/// A join, and the readings that it stands for.
struct Common {
    plan: Arc<Plan>,
    readings: Vec<(*const Plan, Vec<usize>)>,
}

fn over(expr: &Expr, columns: &[usize]) -> Expr {
    expr.map_leaves(&mut |leaf| match leaf {
        Expr::Column(column) => Expr::Column(columns[*column]),
        other => other.clone(),
    })
}

/// The plan below a projection, with the columns that this makes of it.
fn projection(plan: &Arc<Plan>) -> (&Arc<Plan>, Vec<Expr>) {
    match &plan.operator {
        Operator::Project(input, exprs) => (input, exprs.clone()),
        _ => (plan, (0..plan.types.len()).map(Expr::Column).collect()),
    }
}

/// The same pairs, with the sides and their columns exchanged.
fn swapped(join: &Join) -> Option<Join> {
    let JoinKind::Pairs { keep_build, keep_probe } = join.kind else { return None };
    let (build_width, probe_width) = (join.build.types.len(), join.probe.types.len());
    let places = Vec::from_iter((probe_width..probe_width + build_width).chain(0..probe_width));
    Some(Join {
        build: Arc::clone(&join.probe),
        probe: Arc::clone(&join.build),
        keys: join.keys.iter().map(|&(key, partner)| (partner, key)).collect(),
        nulls_match: join.nulls_match,
        residual: join.residual.as_ref().map(|condition| over(condition, &places)),
        kind: JoinKind::Pairs { keep_build: keep_probe, keep_probe: keep_build },
    })
}

impl Lowering {
    pub(super) fn with_common_joins(&mut self, root: Arc<Plan>) -> Arc<Plan> {
        let (mut pending, mut seen, mut all) = (vec![&root], HashSet::new(), Vec::<Common>::new());
        while let Some(plan) = pending.pop().filter(|_| all.len() < MOST_JOINS) {
            if !seen.insert(Arc::as_ptr(plan)) {
                continue;
            }
            if let Operator::Join(_) = plan.operator {
                if all.iter_mut().any(|common| self.extend(common, plan)) {
                    continue;
                }
                let readings = vec![(Arc::as_ptr(plan), (0..plan.types.len()).collect())];
                all.push(Common { plan: Arc::clone(plan), readings });
            }
            pending.extend(plan.inputs().into_iter().chain(plan.subqueries()));
        }
        let mut replacements = HashMap::new();
        for Common { plan, readings } in all.into_iter().filter(|own| own.readings.len() > 1) {
            let read =
                |(reading, columns): (_, Vec<_>)| (reading, Arc::clone(&plan).select(columns));
            replacements.extend(readings.into_iter().map(read));
        }
        if replacements.is_empty() {
            return root;
        }
        self.without_unread_inputs(
            &root.replace(&mut |own| replacements.get(&Arc::as_ptr(own)).cloned()),
        )
    }

    fn extend(&mut self, common: &mut Common, join: &Arc<Plan>) -> bool {
        let before = (self.inputs.len(), self.scans.len());
        let Some(Fused { plan, columns: [earlier, own] }) = self.fuse([&common.plan, join]) else {
            self.inputs.truncate(before.0);
            self.scans.truncate(before.1);
            return false;
        };
        for column in common.readings.iter_mut().flat_map(|(_, columns)| columns) {
            *column = earlier[*column];
        }
        common.readings.push((Arc::as_ptr(join), own));
        common.plan = plan;
        true
    }

    fn fuse(&mut self, both: [&Arc<Plan>; 2]) -> Option<Fused> {
        match both.map(|plan| &plan.operator) {
            _ if both[0] == both[1] => {
                let all = Vec::from_iter(0..both[0].types.len());
                Some(Fused { plan: Arc::clone(both[0]), columns: [all.clone(), all] })
            }
            [Operator::Project(..), _] | [_, Operator::Project(..)] => {
                let [(a, of_a), (b, of_b)] = both.map(projection);
                let (Fused { plan, columns }, mut all) = (self.fuse([a, b])?, Vec::new());
                let columns = [(of_a, &columns[0]), (of_b, &columns[1])].map(|(exprs, below)| {
                    Vec::from_iter(exprs.iter().map(|expr| over(expr, below)).map(|expr| {
                        all.iter().position(|known| *known == expr).unwrap_or_else(|| {
                            all.push(expr);
                            all.len() - 1
                        })
                    }))
                });
                Some(Fused { plan: plan.project(all), columns })
            }
            [Operator::Filter(a, of_a), Operator::Filter(b, of_b)] => {
                let Fused { plan, columns } = self.fuse([a, b])?;
                let predicate = over(of_a, &columns[0]);
                (predicate == over(of_b, &columns[1]))
                    .then(|| Fused { plan: plan.filter(predicate), columns })
            }
            [Operator::Join(a), Operator::Join(b)] => self.fuse_joins([a, b]).or_else(|| {
                // The planner builds on the narrower side, which depends on the columns.
                let mut fused = self.fuse_joins([a, &swapped(b)?])?;
                fused.columns[1].rotate_left(b.probe.types.len());
                Some(fused)
            }),
            [&Operator::Scan(a), &Operator::Scan(b)] => self.fuse_scans([a, b], both),
            _ => None,
        }
    }

    fn fuse_joins(&mut self, both: [&Join; 2]) -> Option<Fused> {
        let [a, b] = both;
        if (a.kind, a.nulls_match, a.keys.len()) != (b.kind, b.nulls_match, b.keys.len()) {
            return None;
        }
        let build = self.fuse([&a.build, &b.build])?;
        let probe = self.fuse([&a.probe, &b.probe])?;
        let (build_width, probe_width) = (build.plan.types.len(), probe.plan.types.len());
        let [(join, of_a), (other, of_b)] = [0, 1].map(|at| {
            let (own, left, right) = (both[at], &build.columns[at], &probe.columns[at]);
            let after_build = right.iter().map(|column| build_width + column);
            let pairs = Vec::from_iter(left.iter().copied().chain(after_build));
            let join = Join {
                build: Arc::clone(&build.plan),
                probe: Arc::clone(&probe.plan),
                keys: own.keys.iter().map(|&(key, partner)| (left[key], right[partner])).collect(),
                residual: own.residual.as_ref().map(|condition| over(condition, &pairs)),
                ..*own
            };
            let with_mark = |side: &[usize], existence, width| {
                side.iter()
                    .copied()
                    .chain((existence == Existence::Mark).then_some(width))
                    .collect()
            };
            let columns = match own.kind {
                JoinKind::Pairs { .. } => pairs,
                JoinKind::Build(existence) => with_mark(left, existence, build_width),
                JoinKind::Probe(existence) => with_mark(right, existence, probe_width),
            };
            (join, columns)
        });
        (join == other).then(|| Fused { plan: Plan::join(join), columns: [of_a, of_b] })
    }

    fn fuse_scans(&mut self, sources: [usize; 2], plans: [&Arc<Plan>; 2]) -> Option<Fused> {
        let [Input::Files(table, a), Input::Files(other, b)] = sources.map(|at| &self.inputs[at])
        else {
            return None;
        };
        if !table.is_same_version(other) {
            return None;
        }
        let all = Vec::from_iter(BTreeSet::from_iter(a.iter().chain(b).copied()));
        let place = |column: &usize| all.partition_point(|earlier| earlier < column);
        let columns = [a, b].map(|own| Vec::from_iter(own.iter().map(place)));
        let types =
            columns.iter().zip(plans).flat_map(|(places, plan)| places.iter().zip(&plan.types));
        let types = BTreeMap::from_iter(types).into_values().copied().collect();
        let input = self.files(Arc::clone(table), all);
        let readings =
            self.scans.iter().filter(|scan| sources.contains(&scan.input) && scan.input != input);
        let readings = Vec::from_iter(readings.map(|scan| FileScan { input, ..scan.clone() }));
        self.scans.extend(readings);
        Some(Fused { plan: Plan::scan(input, types), columns })
    }

    /// Every input would be loaded.
    fn without_unread_inputs(&mut self, plan: &Arc<Plan>) -> Arc<Plan> {
        let source =
            |own: &Plan| if let Operator::Scan(at) = own.operator { Some(at) } else { None };
        let read = Vec::from_iter(BTreeSet::from_iter(plan.operators().filter_map(source)));
        self.inputs = read.iter().map(|&at| self.inputs[at].clone()).collect();
        self.scans
            .retain_mut(|scan| read.binary_search(&scan.input).map(|at| scan.input = at).is_ok());
        plan.replace(&mut |own| {
            Some(Plan::scan(read.binary_search(&source(own)?).ok()?, own.types.clone()))
        })
    }
}

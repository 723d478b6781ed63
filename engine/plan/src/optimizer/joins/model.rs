//! The size of any set of a graph's relations once joined, and the cost of joining two sets.
//!
//! A size depends on the set alone, not on the order that made it, so orders compare fairly.

use datafusion::common::JoinType;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr};

use super::graph::{Attachment, Class, Graph, Set, members};
use crate::optimizer::cost::{self, Size};
use crate::optimizer::estimate::{
    LEAST_RESIDUAL_SHARE, Matching, Profile, Scope, Values, composite_domain,
};

/// Keeps the costs of absurd plans finite.
const MOST_ROWS: f64 = 1e30;

pub struct Model<'a> {
    graph: &'a Graph,
    /// As in the graph's schema.
    columns: Vec<Values>,
    /// For each column, the relations that are joined by the time it can be dropped.
    wanted_until: Vec<Option<Set>>,
    relations: Vec<RelationModel>,
    /// Large tables first, so that each next one is looked up by its key.
    order: Vec<usize>,
    condition_shares: Vec<f64>,
}

struct RelationModel {
    rows: f64,
    table_rows: f64,
    /// The classes that it has a member in.
    keys: Vec<(usize, Values)>,
    /// The relations that it shares several classes with, those with the most first.
    composite_partners: Vec<usize>,
    /// The relations that it shares any class with.
    neighbours: Set,
    attached: Option<Attached>,
}

struct Attached {
    matching: Matching,
    /// The rows that the join makes of each row of its kept side.
    growth: f64,
    keys: Vec<(Values, Values)>,
}

/// A set of relations with its estimated size.
#[derive(Clone, Copy)]
pub struct Joined {
    pub set: Set,
    pub size: Size,
}

impl<'a> Model<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let profiles = || graph.relations.iter().map(|relation| &relation.profile);
        let relations = profiles().map(|profile| RelationModel {
            rows: profile.rows,
            table_rows: profile.table_rows,
            keys: Vec::new(),
            composite_partners: Vec::new(),
            neighbours: 0,
            attached: None,
        });
        let mut model = Self {
            graph,
            columns: profiles().flat_map(|profile| profile.columns.iter().copied()).collect(),
            wanted_until: wanted_until(graph),
            relations: relations.collect(),
            order: (0..graph.relations.len()).collect(),
            condition_shares: Vec::new(),
        };
        model.order.sort_by(|&a, &b| {
            model.relations[b].table_rows.total_cmp(&model.relations[a].table_rows)
        });
        (0..graph.classes.len()).for_each(|class| model.add_class(class));
        for (at, relation) in graph.relations.iter().enumerate() {
            model.find_composite_partners(at);
            if let Some(attachment) = &relation.attachment {
                model.attach(at, attachment);
            }
        }
        let shares = graph.conditions.iter().map(|condition| match &condition.expr {
            Expr::BinaryExpr(BinaryExpr { left, right, .. }) if condition.sides.is_some() => {
                let [left, right] =
                    [left, right].map(|side| model.scope(condition.relations).values(side));
                left.domain.min(right.domain).recip()
            }
            expr => model.scope(condition.relations).effect([expr]).share.max(LEAST_RESIDUAL_SHARE),
        });
        model.condition_shares = shares.collect();
        model
    }

    fn scope(&self, set: Set) -> Scope<'_> {
        let rows = members(set).map(|at| self.relations[at].table_rows).fold(1.0, f64::max);
        Scope { schema: &self.graph.schema, columns: &self.columns, rows }
    }

    fn add_class(&mut self, number: usize) {
        let class = &self.graph.classes[number];
        let all: Vec<_> =
            class.members.iter().map(|(at, expr)| self.scope(1 << at).values(expr)).collect();
        for ((at, expr), mut values) in class.members.iter().zip(all.iter().copied()) {
            all.iter().for_each(|key| values.refer_to(key));
            values.focus_on(&all);
            let relation = &mut self.relations[*at];
            if let Some(groups) = values.groups.take() {
                relation.rows = (relation.rows * (values.domain / groups).min(1.0)).max(1.0);
                values.distinct = values.distinct.min(relation.rows);
            }
            relation.keys.push((number, values));
            relation.neighbours |= class.relations;
            if let Some(column) =
                expr.try_as_col().and_then(|c| self.graph.schema.maybe_index_of_column(c))
            {
                self.columns[column] = values;
            }
        }
    }

    fn find_composite_partners(&mut self, at: usize) {
        let relation = &self.relations[at];
        let shared = |other: usize| {
            let classes = relation.keys.iter().map(|(class, _)| &self.graph.classes[*class]);
            classes.filter(|class| class.relations & 1 << other != 0).count()
        };
        let others = members(relation.neighbours & !(1 << at));
        let mut partners: Vec<_> = others.filter(|&other| shared(other) > 1).collect();
        partners.sort_by_key(|&other| std::cmp::Reverse(shared(other)));
        self.relations[at].composite_partners = partners;
    }

    fn attach(&mut self, at: usize, attachment: &Attachment) {
        let (kept, own) = (self.scope(attachment.needs), self.scope(1 << at));
        let keys = attachment.on.iter().map(|(left, right)| (kept.values(left), own.values(right)));
        let keys: Vec<_> = keys.collect();
        let residual = kept.effect(attachment.filter.iter().flat_map(split_conjunction)).share;
        let matching = Matching::new(&keys, kept.rows, &self.graph.relations[at].profile, residual);
        let growth = match attachment.kind {
            JoinType::LeftSemi => matching.semi(),
            JoinType::LeftAnti => matching.anti(),
            _ => matching.outer(),
        };
        if attachment.kind == JoinType::Left {
            let own =
                self.columns.iter_mut().zip(&self.graph.owners).filter(|(_, owner)| **owner == at);
            own.for_each(|(column, _)| column.pad_with_nulls(matching.anti() / growth.max(1.0)));
        }
        self.relations[at].attached = Some(Attached { matching, growth, keys });
    }

    pub fn joined(&self, set: Set) -> Joined {
        Joined { set, size: Size { rows: self.rows(set), width: self.width(set) } }
    }

    fn rows(&self, set: Set) -> f64 {
        if set.is_power_of_two() {
            return self.relations[set.trailing_zeros() as usize].rows;
        }
        // In logarithms, as the product over many tables can pass any float before it shrinks.
        let mut rows = 0.0;
        let mut seen: Set = 0;
        let mut domains = vec![f64::INFINITY; self.graph.classes.len()];
        for &at in self.order.iter().filter(|&&at| set & 1 << at != 0) {
            let relation = &self.relations[at];
            if let Some(attached) = &relation.attached {
                rows += attached.growth.max(1e-15).ln();
                continue;
            }
            let partner = relation.composite_partners.iter().find(|&&other| seen & 1 << other != 0);
            let (mut growth, mut composite, mut widest) = (relation.rows, 1.0, 1.0_f64);
            for (class, values) in &relation.keys {
                let joined = self.graph.classes[*class].relations & set;
                if joined != 1 << at {
                    growth *= (1.0 - values.null_share).max(1e-3);
                }
                if joined & seen != 0 {
                    let domain = values.domain.max(domains[*class]);
                    if partner.is_some_and(|partner| joined & 1 << partner != 0) {
                        composite *= domain;
                        widest = widest.max(domain);
                    } else {
                        growth /= domain;
                    }
                }
                domains[*class] = domains[*class].min(values.domain);
            }
            if let Some(&partner) = partner {
                let partner_rows = self.relations[partner].table_rows;
                growth /= composite_domain(composite, widest, relation.table_rows, partner_rows);
            }
            rows += growth.ln();
            seen |= 1 << at;
        }
        let conditions = self.graph.conditions.iter().zip(&self.condition_shares);
        let applied = conditions.filter(|(condition, _)| condition.relations & !set == 0);
        (rows + applied.map(|(_, share)| share.ln()).sum::<f64>()).exp().clamp(1.0, MOST_ROWS)
    }

    fn width(&self, set: Set) -> f64 {
        let columns = self.columns.iter().zip(&self.graph.owners).zip(&self.wanted_until);
        let carried = columns.filter(|((_, owner), until)| {
            set & 1 << **owner != 0 && until.is_none_or(|until| until & !set != 0)
        });
        let open = |class: &&Class| class.relations & set != 0 && class.relations & !set != 0;
        let keys = self.graph.classes.iter().filter(open).count();
        carried.map(|((column, _), _)| column.width).sum::<f64>() + keys as f64
    }

    /// The attachment of a set that is one attached relation, not joined yet.
    pub fn attachment(&self, set: Set) -> Option<&'a Attachment> {
        let only =
            set.is_power_of_two().then(|| &self.graph.relations[set.trailing_zeros() as usize]);
        only?.attachment.as_ref()
    }

    /// `None` if two disjoint sets cannot be joined, else whether their join has keys.
    pub fn link(&self, a: Set, b: Set) -> Option<bool> {
        match (self.attachment(a), self.attachment(b)) {
            (Some(_), Some(_)) => None,
            // With or without keys, there is no other way to join an attached relation.
            (Some(attachment), None) => (attachment.needs & !b == 0).then_some(true),
            (None, Some(attachment)) => (attachment.needs & !a == 0).then_some(true),
            (None, None) => {
                let mut sides =
                    self.graph.conditions.iter().filter_map(|condition| condition.sides);
                let within = |left: Set, right: Set| left & !a == 0 && right & !b == 0;
                Some(
                    members(a).any(|at| self.relations[at].neighbours & b != 0)
                        || sides.any(|(left, right)| within(left, right) || within(right, left)),
                )
            }
        }
    }

    /// The cost of one join that makes `rows` rows. `keyed` is what [`Self::link`] said.
    pub fn cost(&self, build: Joined, probe: Joined, rows: f64, keyed: bool) -> f64 {
        let attached = |side: Joined| {
            let relation = &self.relations[side.set.trailing_zeros() as usize];
            self.attachment(side.set).zip(relation.attached.as_ref())
        };
        let (keyed, matches) = match (attached(build), attached(probe)) {
            (Some((attachment, _)), _) if attachment.null_aware => return f64::INFINITY,
            (Some((attachment, attached)), _) => {
                // Without a further condition, the first partner settles a semi or anti join.
                let Matching { fanout, found, .. } = attached.matching;
                let visited = if attachment.filter.is_some() { fanout } else { found };
                (!attachment.on.is_empty(), rows.max(probe.size.rows * visited))
            }
            (_, Some((attachment, attached))) => {
                (!attachment.on.is_empty(), rows.max(build.size.rows * attached.matching.fanout))
            }
            _ => (keyed, rows),
        };
        match keyed {
            true => {
                cost::hash_join(build.size, probe.size.rows, matches)
                    - self.saving(build, probe.set)
            }
            false => cost::loop_join(build.size, probe.size.rows, matches),
        }
    }

    /// What an aggregate on the probe side saves by seeing only the keys of the build side.
    pub fn saving(&self, build: Joined, probe: Set) -> f64 {
        let keeps_unmatched = self
            .attachment(build.set)
            .is_some_and(|attachment| attachment.kind != JoinType::LeftSemi);
        if !probe.is_power_of_two() || keeps_unmatched {
            return 0.0;
        }
        let saved = |key: &Values, wanted: f64| {
            key.avoidable_cost * (1.0 - wanted.min(build.size.rows) / key.domain).max(0.0)
        };
        let relation = &self.relations[probe.trailing_zeros() as usize];
        if let Some(attached) = &relation.attached {
            return attached
                .keys
                .iter()
                .map(|(kept, own)| saved(own, kept.distinct))
                .fold(0.0, f64::max);
        }
        let avoidable = relation.keys.iter().filter(|(_, key)| key.avoidable_cost > 0.0);
        let savings = avoidable.filter_map(|(class, key)| {
            let in_build = members(self.graph.classes[*class].relations & build.set);
            let keys = in_build
                .flat_map(|at| &self.relations[at].keys)
                .filter(|(other, _)| other == class);
            Some(saved(key, keys.map(|(_, values)| values.distinct).reduce(f64::min)?))
        });
        savings.fold(0.0, f64::max)
    }

    /// The estimate of the whole graph's output.
    pub fn profile(&self, rows: f64) -> Profile {
        let columns = self.graph.output.iter().filter_map(|column| {
            let at = self.graph.schema.maybe_index_of_column(column)?;
            let (mut values, owner) = (self.columns[at], self.graph.owners[at]);
            let owner_rows = self.relations[owner].rows;
            values.thin(owner_rows, rows / owner_rows);
            let named = |(_, expr): &(usize, Expr)| expr.try_as_col() == Some(column);
            if let Some(class) =
                self.graph.classes.iter().position(|class| class.members.iter().any(named))
            {
                let keys = self.relations.iter().flat_map(|relation| &relation.keys);
                let keys = keys.filter(|(other, _)| *other == class);
                values.distinct = keys.map(|(_, key)| key.distinct).fold(values.distinct, f64::min);
                values.null_share = 0.0;
            }
            Some(Values { groups: None, ..values })
        });
        let visible = self.graph.relations.iter().filter(|relation| {
            relation.attachment.as_ref().is_none_or(|attachment| attachment.kind == JoinType::Left)
        });
        let table_rows = visible.map(|relation| relation.profile.table_rows).fold(rows, f64::max);
        Profile { rows, table_rows, columns: columns.collect() }
    }
}

/// `None` stands for a column of the output.
fn wanted_until(graph: &Graph) -> Vec<Option<Set>> {
    let mut until = vec![Some(0); graph.owners.len()];
    let mut want = |expr: &Expr, relations: Set| {
        graph.positions(expr).for_each(|at| until[at] = until[at].map(|set| set | relations));
    };
    for condition in &graph.conditions {
        want(&condition.expr, condition.relations);
    }
    for (at, relation) in graph.relations.iter().enumerate() {
        if let Some(attachment) = &relation.attachment {
            attachment.expressions().for_each(|expr| want(expr, attachment.needs | 1 << at));
        }
    }
    for at in graph.output.iter().filter_map(|column| graph.schema.maybe_index_of_column(column)) {
        until[at] = None;
    }
    until
}

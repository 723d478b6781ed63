//! Finds the cheapest tree of joins for a graph: exactly for a few relations, and for more by
//! first making the smallest joins until few are left.

use std::collections::HashMap;
use std::rc::Rc;

use datafusion::common::{Result, internal_datafusion_err};

use super::graph::{Set, members};
use super::model::{Joined, Model};

/// Trying every tree takes time that triples with each relation.
const MOST_FOR_EXACT_SEARCH: usize = 10;

pub struct Tree {
    pub joined: Joined,
    cost: f64,
    /// The build and the probe side, unless this is one relation.
    pub inputs: Option<(Rc<Tree>, Rc<Tree>)>,
}

pub fn cheapest_tree(model: &Model, relations: usize) -> Result<Rc<Tree>> {
    let single =
        |at: usize| Rc::new(Tree { joined: model.joined(1 << at), cost: 0.0, inputs: None });
    let mut trees: Vec<_> = (0..relations).map(single).collect();
    let mut sizes = HashMap::new();
    while trees.len() > MOST_FOR_EXACT_SEARCH && join_best_pair(model, &mut trees, &mut sizes) {}
    let exact = |keyless| {
        (trees.len() <= MOST_FOR_EXACT_SEARCH).then(|| try_all(model, &trees, keyless))?
    };
    exact(false)
        .or_else(|| exact(true))
        .ok_or_else(|| internal_datafusion_err!("no order joins these {relations} relations"))
}

/// The cost with the better build side, and whether that side is `b`.
fn join_cost(model: &Model, a: &Tree, b: &Tree, joined: Joined, keyed: bool) -> (f64, bool) {
    let building_a = model.cost(a.joined, b.joined, joined.size.rows, keyed);
    let building_b = model.cost(b.joined, a.joined, joined.size.rows, keyed);
    (a.cost + b.cost + building_a.min(building_b), building_b < building_a)
}

fn join(a: &Rc<Tree>, b: &Rc<Tree>, joined: Joined, (cost, builds_b): (f64, bool)) -> Rc<Tree> {
    let (build, probe) = if builds_b { (b, a) } else { (a, b) };
    Rc::new(Tree { joined, cost, inputs: Some((Rc::clone(build), Rc::clone(probe))) })
}

/// Dynamic programming over the subsets of `parts`.
fn try_all(model: &Model, parts: &[Rc<Tree>], allow_keyless: bool) -> Option<Rc<Tree>> {
    let mut best: Vec<Option<Rc<Tree>>> = vec![None; 1 << parts.len()];
    for subset in 1..best.len() {
        if subset.is_power_of_two() {
            best[subset] = Some(Rc::clone(&parts[subset.trailing_zeros() as usize]));
            continue;
        }
        let set = members(subset as Set).fold(0, |set, part| set | parts[part].joined.set);
        let mut joined = None;
        let mut cheapest: Option<Rc<Tree>> = None;
        // Each split once: the lowest part stays on one side.
        let others = subset & (subset - 1);
        let mut half = others;
        while half != 0 {
            if let (Some(a), Some(b)) = (&best[subset ^ half], &best[half])
                && let Some(keyed) = model.link(a.joined.set, b.joined.set)
                && (keyed || allow_keyless)
            {
                let joined = *joined.get_or_insert_with(|| model.joined(set));
                let choice = join_cost(model, a, b, joined, keyed);
                // Rounding errors must not pick between equally good trees.
                if cheapest
                    .as_ref()
                    .is_none_or(|known| choice.0 < known.cost - known.cost.abs() * 1e-12)
                {
                    cheapest = Some(join(a, b, joined, choice));
                }
            }
            half = (half - 1) & others;
        }
        best[subset] = cheapest;
    }
    best.pop()?
}

/// Joins the two trees that have keys and give the fewest rows. False if no two can be joined.
fn join_best_pair(
    model: &Model,
    trees: &mut Vec<Rc<Tree>>,
    sizes: &mut HashMap<Set, Joined>,
) -> bool {
    let pairs = (0..trees.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
    let mut links: Vec<_> = pairs
        .filter_map(|(a, b)| Some((a, b, model.link(trees[a].joined.set, trees[b].joined.set)?)))
        .collect();
    if links.iter().any(|&(.., keyed)| keyed) {
        links.retain(|&(.., keyed)| keyed);
    }
    let candidates = links.into_iter().map(|(a, b, keyed)| {
        let set = trees[a].joined.set | trees[b].joined.set;
        (a, b, keyed, *sizes.entry(set).or_insert_with(|| model.joined(set)))
    });
    let Some((a, b, keyed, joined)) =
        candidates.min_by(|x, y| x.3.size.rows.total_cmp(&y.3.size.rows))
    else {
        return false;
    };
    let other = trees.remove(b);
    trees[a] = join(&trees[a], &other, joined, join_cost(model, &trees[a], &other, joined, keyed));
    true
}

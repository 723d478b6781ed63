//! Ranks pages by their links: `pelton submit page_rank -- EDGES ROUNDS`. Each line of the input is
//! two numbers, for a link from one page to another.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const DAMPING: f64 = 0.85;

fn edge(line: &str) -> Option<(u64, u64)> {
    let (from, to) = line.split_once([' ', '\t'])?;
    Some((from.parse().ok()?, to.parse().ok()?))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let session = pelton::init()?;
    let [_, edges, rounds] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: page_rank EDGES ROUNDS".into());
    };
    let edges = session
        .text(edges)
        .try_map(|line| edge(&line).ok_or_else(|| format!("'{line}' is no edge")));
    let links = edges.group_by_key().cache();
    let mut ranks = links.map_values(|_| 1.0);
    for _ in 0..rounds.parse()? {
        let shares = links.join(&ranks).flat_map(|(_, (targets, rank))| {
            let share = rank / targets.len() as f64;
            targets.into_iter().map(move |target| (target, share))
        });
        ranks = shares.reduce_by_key(|a, b| a + b).map_values(|sum| 1.0 - DAMPING + DAMPING * sum);
    }
    let best = ranks.map_partitions(|pages| top(pages.collect())).collect()?;
    top(best).iter().for_each(|(page, rank)| println!("{page} {rank:.4}"));
    Ok(())
}

fn top(mut pages: Vec<(u64, f64)>) -> Vec<(u64, f64)> {
    pages.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    pages.truncate(5);
    pages
}

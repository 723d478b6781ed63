//! Cuts a log into visits with closures, and sums them up in SQL: `pelton submit sessionize -- LOG`.
//! Each line of the log is a time in seconds, a user and a page.

use pelton::Wait;
use pelton::arrow::util::pretty::print_batches;
use serde::{Deserialize, Serialize};

const LONGEST_PAUSE: i64 = 30 * 60;

#[derive(Serialize, Deserialize)]
struct Visit {
    visitor: String,
    seconds: i64,
    pages: i64,
}

fn hit(line: &str) -> Option<(String, i64)> {
    let mut fields = line.split(' ');
    let time = fields.next()?.parse().ok()?;
    Some((fields.next()?.into(), time))
}

fn visits((visitor, mut times): (String, Vec<i64>)) -> Vec<Visit> {
    times.sort_unstable();
    let visit = |times: &[i64]| Visit {
        visitor: visitor.clone(),
        seconds: times[times.len() - 1] - times[0],
        pages: times.len() as i64,
    };
    times.chunk_by(|a, b| b - a <= LONGEST_PAUSE).map(visit).collect()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let session = pelton::init()?;
    let log = std::env::args().nth(1).ok_or("usage: sessionize LOG")?;
    let unreadable = session.accumulator::<i64>();
    let hits = session.text(log).flat_map_with(unreadable.clone(), |unreadable, line| {
        let hit = hit(&line);
        unreadable.add(hit.is_none().into());
        hit
    });
    session.register_frame("visits", &hits.group_by_key().flat_map(visits).to_frame()?)?;
    let query = "SELECT visitor, count(*) AS visits, sum(pages) AS pages, max(seconds) AS longest
                 FROM visits GROUP BY visitor ORDER BY visitor";
    print_batches(&session.sql(query).wait()?.collect().wait()?)?;
    println!("unreadable lines: {}", unreadable.value());
    Ok(())
}

//! Finds three clusters of points, with the distances on the GPU: `pelton submit k_means`.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Point {
    x: f64,
    y: f64,
}

/// `values` holds each centre's x and y.
const NEAREST: &str = "
    int nearest = 0;
    double least = INFINITY;
    for (int at = 0; at < sizeof(values) / sizeof(double) / 2; at++) {
        double distance = hypot(x - values[2 * at], y - values[2 * at + 1]);
        if (distance < least) { least = distance; nearest = at; }
    }
    return nearest;";

/// A square of 101 by 101 points around each of (0, 0), (10, 20) and (20, 40).
fn point(number: u64) -> Point {
    let (cluster, column, row) = (number % 3, number / 3 % 101, number / 3 / 101);
    let offset = |step: u64| (step as f64 - 50.0) / 25.0;
    Point { x: 10.0 * cluster as f64 + offset(column), y: 20.0 * cluster as f64 + offset(row) }
}

fn main() -> pelton::Result<()> {
    let session = pelton::init()?;
    let points = session.range(0..3 * 101 * 101).map(point).cache();
    let mut centres = [[1.0, 1.0], [2.0, 2.0], [30.0, 35.0]];
    for _ in 0..5 {
        let sums = points
            .key_by_kernel::<i32>(NEAREST, centres.as_flattened())
            .map_values(|Point { x, y }| (x, y, 1.0))
            .reduce_by_key(|a, b| (a.0 + b.0, a.1 + b.1, a.2 + b.2));
        for (nearest, (x, y, count)) in sums.collect()? {
            centres[nearest as usize] = [x / count, y / count];
        }
    }
    centres.iter().for_each(|[x, y]| println!("{:.1} {:.1}", x.abs(), y.abs()));
    Ok(())
}

//! The names of time zones that Spark takes.

use datafusion::common::Result;
use pelton_base::zone::Zone;

/// Also by one of Java's short names.
pub fn zone_named(name: &str) -> Result<Zone> {
    const SHORT_NAMES: [(&str, &str); 12] = [
        ("AET", "Australia/Sydney"),
        ("AST", "America/Anchorage"),
        ("BET", "America/Sao_Paulo"),
        ("BST", "Asia/Dhaka"),
        ("CST", "America/Chicago"),
        ("CTT", "Asia/Shanghai"),
        ("ECT", "Europe/Paris"),
        ("IST", "Asia/Kolkata"),
        ("JST", "Asia/Tokyo"),
        ("MIT", "Pacific/Apia"),
        ("NST", "Pacific/Auckland"),
        ("PST", "America/Los_Angeles"),
    ];
    Zone::of(Some(
        SHORT_NAMES.iter().find(|(short, _)| *short == name).map_or(name, |(_, full)| full),
    ))
}

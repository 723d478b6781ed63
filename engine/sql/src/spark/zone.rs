//! Spark's default time zone, which is the machine's.

use arrow::array::timezone::Tz;
use datafusion::config::ConfigOptions;
use pelton_base::options::is_spark_dialect;
use pelton_base::zone::Zone;

/// The zone that a session should take: none if it has its own, or if the machine's is UTC.
pub fn default_zone(options: &ConfigOptions) -> Option<String> {
    if !is_spark_dialect(options) || options.execution.time_zone.is_some() {
        return None;
    }
    let link = || Some(std::fs::read_link("/etc/localtime").ok()?.to_str()?.to_owned());
    let given = std::env::var("TZ").ok().or_else(link)?;
    let name = given.rsplit("zoneinfo/").next()?.trim_start_matches(':');
    (!name.ends_with("UTC") && name.parse::<Tz>().is_ok()).then(|| name.into())
}

/// Also by one of Java's short names, which Spark takes.
pub(crate) fn zone_named(name: &str) -> datafusion::common::Result<Zone> {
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

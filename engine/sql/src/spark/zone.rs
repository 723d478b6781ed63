//! Spark's default time zone, which is the machine's.

use arrow::array::timezone::Tz;
use datafusion::config::ConfigOptions;
use pelton_base::options::is_spark_dialect;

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

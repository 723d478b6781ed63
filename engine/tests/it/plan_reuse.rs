//! A query that runs wholly on the GPU lends its plan to later ones of the same shape.

use pelton::{GpuMode, Session, Wait};
use tempfile::TempDir;

use crate::support::{device_available, error, rows, session};

struct Sessions {
    cpu: Session,
    gpu: Session,
    folder: TempDir,
}

impl Sessions {
    fn new() -> Option<Self> {
        let (cpu, gpu) = (session(GpuMode::Off), session(GpuMode::Force));
        let this =
            device_available().then(|| Self { cpu, gpu, folder: TempDir::new().unwrap() })?;
        this.write("a", "0, 1000");
        for session in [&this.cpu, &this.gpu] {
            session.register_path("t", this.folder.path()).wait().unwrap();
        }
        Some(this)
    }

    fn write(&self, name: &str, range: &str) {
        let columns = "value AS n, (value % 7)::INT AS k, 'v' || (value % 10) AS s, DATE '2020-01-01' + value::INT AS d";
        let path = self.folder.path().join(format!("{name}.parquet"));
        rows(
            &self.cpu,
            &format!("COPY (SELECT {columns} FROM range({range})) TO '{}'", path.display()),
        );
    }

    /// Compares the answer with the CPU's, and says whether a plan was reused.
    fn reuses(&self, query: &str) -> bool {
        let before = self.gpu.reused_plans();
        assert_eq!(rows(&self.gpu, query), rows(&self.cpu, query), "{query}");
        self.gpu.reused_plans() > before
    }
}

#[test]
fn other_literals_reuse_the_plan_and_get_their_own_answer() {
    let Some(sessions) = Sessions::new() else { return };
    let query = |(days, k, pattern, most): (u32, &str, &str, u32)| {
        format!(
            "SELECT a.k, count(*), max(b.s) FROM t a JOIN t b ON a.n = b.n + 1
             WHERE a.d < DATE '2022-01-01' - INTERVAL '{days} days' AND b.k IN ({k}) AND a.s LIKE '{pattern}'
             GROUP BY 1 HAVING sum(a.n) > {most} ORDER BY 1"
        )
    };
    assert!(!sessions.reuses(&query((90, "1, 2, 3, 4", "v%", 100))));
    assert!(sessions.reuses(&query((600, "0, 2, 5, 9", "%3", 70))));
    assert!(sessions.reuses(&query((9000, "6, 5, 4, 3", "_1%", 0))));
}

#[test]
fn literals_that_planning_decides_by_make_another_shape() {
    let Some(sessions) = Sessions::new() else { return };
    let kinds = "(SELECT 'x' AS kind, n FROM t UNION ALL SELECT 'y', -n FROM t)";
    for (template, values) in [
        ("SELECT sum(n) FROM t WHERE k = 3 AND k = #", ["3", "4"]),
        ("SELECT sum(n) FROM t WHERE k < #", ["3", "3000000000"]),
        ("SELECT sum(n) FROM t WHERE k <> #", ["3", "NULL"]),
        ("SELECT n FROM t WHERE k = 1 ORDER BY n LIMIT #", ["1", "2"]),
        ("SELECT sum(n * #) FROM t WHERE k = 1", ["2", "3"]),
        (&format!("SELECT sum(n) FROM {kinds} WHERE kind = #"), ["'x'", "'y'"]),
    ] {
        for value in values {
            assert!(!sessions.reuses(&template.replace('#', value)), "{template} with {value}");
        }
    }
}

#[test]
fn a_new_file_a_new_table_or_a_setting_ends_the_reuse() {
    let Some(sessions) = Sessions::new() else { return };
    let query = "SELECT sum(n) FROM t WHERE k = 2";
    let reuses_only_then = || [sessions.reuses(query), sessions.reuses(query)] == [false, true];
    assert!(reuses_only_then());
    sessions.write("b", "5000, 5100");
    assert!(reuses_only_then());
    for session in [&sessions.cpu, &sessions.gpu] {
        session.register_path("t", sessions.folder.path().join("b.parquet")).wait().unwrap();
    }
    assert!(reuses_only_then());
    sessions.gpu.set("planner.reuse_plans", "false").unwrap();
    assert!(!sessions.reuses(query) && !sessions.reuses(query));
}

#[test]
fn a_kept_plan_that_fails_is_planned_again_for_the_cpu() {
    let Some(sessions) = Sessions::new() else { return };
    let query =
        |least| format!("SELECT max(d::VARCHAR || s), max(100 / k) FROM t WHERE k >= {least}");
    assert!(!sessions.reuses(&query(1)) && sessions.reuses(&query(2)));
    assert_eq!(error(&sessions.gpu, &query(0)), error(&sessions.cpu, &query(0)));
    sessions.gpu.set("gpu.inject_device_errors", "1").unwrap();
    assert!(!sessions.reuses(&query(1)) && sessions.reuses(&query(2)));
}

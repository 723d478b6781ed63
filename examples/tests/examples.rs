//! Runs each example, and checks what it prints.

use std::process::Command;

#[path = "../batches.rs"]
mod batches;
#[path = "../dataframe.rs"]
mod dataframe;
#[path = "../existing_context.rs"]
mod existing_context;
#[path = "../sql.rs"]
mod sql;
#[path = "../streaming.rs"]
mod streaming;

/// To capture the output, the test starts itself again, and that process runs the example.
/// `expected` leaves out the borders of tables.
fn check(test: &str, example: fn(), expected: &str) {
    const IS_CHILD: &str = "PELTON_RUN_EXAMPLE";
    if std::env::var_os(IS_CHILD).is_some() {
        return example();
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.args(["--exact", test, "--nocapture"]).env(IS_CHILD, "1").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    let words: Vec<_> =
        text.split_whitespace().filter(|word| !word.starts_with(['+', '|'])).collect();
    assert!(words.join(" ").contains(expected), "{text}");
}

macro_rules! examples {
    ($($name:ident => $expected:literal,)*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name), || $name::main().unwrap(), $expected);
        }
    )*};
}

examples! {
    batches => "total 50005000 gave up waiting",
    dataframe => "product sold bolt 80 hinge 30",
    existing_context => "sold 322",
    sql => "region revenue north 61.0 south 125.0 west 33.0",
    streaming => "700000 multiples of 3, and 300000 of 7",
}

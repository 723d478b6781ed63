//! `pelton sql` on a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use crate::support::{ENDLESS, Folder, Running, pelton, wait_until};

const WIDTH: u16 = 60;

/// The user's end of a new terminal, and the program's.
fn terminal() -> (File, File) {
    let (mut keyboard, mut terminal) = (0, 0);
    let mut size = libc::winsize { ws_row: 50, ws_col: WIDTH, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the optional arguments are null, and on success both descriptors are new.
    unsafe {
        let status =
            libc::openpty(&mut keyboard, &mut terminal, null_mut(), null_mut(), &raw mut size);
        assert_eq!(status, 0);
        (File::from_raw_fd(keyboard), File::from_raw_fd(terminal))
    }
}

/// Starts the shell with its results going to a pipe, and gives its keyboard.
fn shell(folder: &Folder) -> (Running, File) {
    let (keyboard, terminal) = terminal();
    (Running::start(folder.command(&["sql", "--format=jsonl"]).stdin(terminal)), keyboard)
}

/// A shell with all of its streams on the terminal.
struct Screen {
    pelton: Running,
    keyboard: File,
    shown: Arc<Mutex<Vec<u8>>>,
}

impl Screen {
    fn new(folder: &Folder, arguments: &[&str]) -> Self {
        let screen = Self::start(folder, arguments);
        screen.until_prompt_after("Ctrl-D leaves");
        screen
    }

    fn start(folder: &Folder, arguments: &[&str]) -> Self {
        let (keyboard, terminal) = terminal();
        let mut command = folder.command(arguments);
        command.env("TERM", "xterm").env("XDG_DATA_HOME", folder.path("data"));
        command.stdin(terminal.try_clone().unwrap()).stdout(terminal.try_clone().unwrap());
        let shown = Arc::<Mutex<Vec<u8>>>::default();
        let (mut output, sink) = (keyboard.try_clone().unwrap(), Arc::clone(&shown));
        std::thread::spawn(move || {
            let mut piece = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut piece) {
                sink.lock().unwrap().extend(&piece[..length]);
            }
        });
        Self { pelton: Running::start(command.stderr(terminal)), keyboard, shown }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.shown.lock().unwrap()).replace('\r', "")
    }

    fn until_prompt_after(&self, mark: &str) -> String {
        let text = || self.text();
        let is_done = || text().split_once(mark).is_some_and(|(_, rest)| rest.contains("pelton> "));
        wait_until(&format!("{mark:?} is shown"), is_done);
        text()
    }

    /// Types keys, and gives what is shown up to the prompt that follows `mark`.
    fn enter(&mut self, keys: &str, mark: &str) -> String {
        self.shown.lock().unwrap().clear();
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self.until_prompt_after(mark)
    }
}

#[test]
fn tab_completes_keywords_tables_and_columns() {
    let folder = Folder::new();
    folder.write(
        "tables.sql",
        r#"CREATE TABLE turbines AS SELECT 41 AS "Water Head", 5 AS nozzles;"#,
    );
    let mut screen = Screen::new(&folder, &["sql", "--init", "tables.sql"]);
    let shown = screen.enter("sel\t wat\t * noz\t AS a FRO\t tur\t;\r", "1 row");
    assert!(shown.contains("| 205 |"), "{shown}");
}

#[test]
fn a_statement_of_several_lines_is_one_entry_of_the_next_shell_s_history() {
    let folder = Folder::new();
    let mut screen = Screen::new(&folder, &["sql"]);
    screen.enter("SELECT 6 *\r7 AS a;\r", "| 42 |");
    screen.enter(" SELECT 'private' AS a;\r", "| private |");
    screen.enter("help\r", "Tab completes");
    drop(screen);
    let shown = Screen::new(&folder, &["sql"]).enter("\x1b[A\x1b[A\r", "1 row");
    assert!(shown.contains("| 42 |"), "{shown}");
}

#[test]
fn a_result_is_fitted_to_the_terminal_and_counted() {
    let folder = Folder::new();
    let mut screen = Screen::new(&folder, &["sql"]);
    let table = |shown: &str| {
        Vec::from_iter(shown.lines().filter(|line| line.starts_with("| ")).map(String::from))
    };
    let long = "SELECT value AS n, repeat('x', 99) AS s FROM range(20000) ORDER BY n;\r";
    let rows = table(&screen.enter(long, "20000 rows, 40 shown"));
    assert_eq!(rows.len(), 42);
    for (at, n) in [(1, "0"), (20, "19"), (22, "19980"), (41, "19999")] {
        assert_eq!(rows[at], format!("| {n:>5} | {}… |", "x".repeat(47)));
    }

    let rows = table(&screen.enter("SELECT repeat('x', 99) AS s;\r", "1 row"));
    assert_eq!(rows.concat().matches('x').count(), 99);
    assert!(rows.iter().all(|row| row.len() == usize::from(WIDTH)), "{rows:?}");

    let columns = Vec::from_iter((10..40).map(|n| format!("{n} AS c{n}"))).join(",");
    screen.enter(&format!("SELECT {columns};\r"), "1 row, the first 9 of 30 columns");

    screen.enter("\\fit\r", "Results are whole");
    let shown = screen.enter("SELECT * FROM range(100) ORDER BY 1;\r", " 99 |");
    assert_eq!(table(&shown).len(), 101);
}

#[test]
fn a_long_job_shows_its_stages_and_takes_the_bars_away() {
    let folder = Folder::new();
    folder.write("line.txt", "a\n");
    let streaming = ["mapreduce", "-input", "line.txt", "-output", "out", "-mapper", "sleep 999"];
    for command in [
        &["sql", "-e", ENDLESS][..],
        &["sql", "--master=local-cluster[1]", "-e", ENDLESS],
        &streaming,
    ] {
        let screen = Screen::start(&folder, command);
        wait_until("a bar is shown", || screen.text().contains(" tasks, 1 s"));
        assert!(screen.text().contains("Stage 0, "), "{}", screen.text());
        screen.pelton.interrupt();
        wait_until("it has stopped", || screen.text().contains("Interrupted"));
    }

    let mut screen = Screen::new(&folder, &["sql"]);
    screen.keyboard.write_all(format!("{ENDLESS};\r").as_bytes()).unwrap();
    wait_until("a bar is shown", || screen.text().contains(" tasks, 1 s"));
    screen.pelton.interrupt();
    let shown = screen.until_prompt_after("Interrupted");
    let (_, after_last_bar) = shown.rsplit_once(" tasks, ").unwrap();
    let (before_prompt, _) = after_last_bar.split_once("Interrupted").unwrap();
    assert!(before_prompt.contains("\x1b[2K"), "{after_last_bar:?}");
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    let script = pelton(&["completions", "bash"]).quiet();
    assert!(script.contains("mapreduce") && script.contains("--gpu-memory"));
    pelton(&["completions", "cmd"]).fails(2, &["cmd", "zsh"]);
}

#[test]
fn the_shell_prompts_outlives_an_error_and_ends_at_ctrl_d() {
    let folder = Folder::new();
    let (pelton, mut keyboard) = shell(&folder);
    keyboard.write_all(b"SELECT missing;\nSELECT\n2 AS a;\n\x04").unwrap();
    let outcome = pelton.wait();
    assert_eq!((outcome.status, outcome.out.as_str()), (Some(0), "{\"a\":2}\n"));
    for part in ["pelton> error: there is no column 'missing'", "pelton>      -> "] {
        assert!(outcome.messages.contains(part), "{outcome:?}");
    }
}

#[test]
fn ctrl_c_ends_only_the_statement() {
    let folder = Folder::new();
    let (pelton, mut keyboard) = shell(&folder);
    writeln!(keyboard, "CREATE TABLE t AS SELECT 1 AS a; SELECT * FROM t; {ENDLESS};").unwrap();
    assert_eq!(pelton.line(), r#"{"a":1}"#);
    pelton.interrupt();
    while !pelton.message().ends_with("Interrupted") {}
    keyboard.write_all(b"SELECT a + 1 AS a FROM t;\nexit\n").unwrap();
    let outcome = pelton.wait();
    assert_eq!((outcome.status, outcome.out.as_str()), (Some(0), "{\"a\":2}\n"));
}

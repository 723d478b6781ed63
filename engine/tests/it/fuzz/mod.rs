//! Seeded damage to what Pelton parses. Each case must end in an answer or a clear error, under a cap on
//! memory and time.
//!
//! `PELTON_FUZZ_SECONDS` makes each test run for so long, from the seed `PELTON_FUZZ_SEED` on.

mod binary;
mod journal;
mod protocol;
mod text;

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use pelton::{GpuMode, Session};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::Value;

use crate::support::{Folder, run};

const MEMORY_CAP: u64 = 1536 << 20;
const SECONDS_PER_CASE: u32 = 60;
const MOST_FAILURES: usize = 10;
/// Names the file in which a child notes the seed that it has reached.
const PROGRESS: &str = "PELTON_FUZZ_PROGRESS";

fn number(variable: &str) -> Option<u64> {
    env::var(variable).ok().map(|text| text.parse().unwrap())
}

/// Runs `count` cases of the calling test in a child process, which an abort or a hang ends alone.
fn fuzz<C: FnMut(&mut StdRng)>(count: u64, prepare: impl FnOnce() -> C) {
    let (first, seconds) = (number("PELTON_FUZZ_SEED").unwrap_or(0), number("PELTON_FUZZ_SECONDS"));
    let started = Instant::now();
    if let Ok(progress) = env::var(PROGRESS) {
        let cap = libc::rlimit { rlim_cur: MEMORY_CAP, rlim_max: MEMORY_CAP };
        // SAFETY: `cap` outlives the call.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_DATA, &cap) }, 0);
        let (mut case, reached) = (prepare(), fs::read_to_string(&progress).unwrap());
        let goes_on = |seed: &u64| {
            seconds.map_or(*seed < first + count, |all| started.elapsed().as_secs() < all)
        };
        for seed in (reached.parse().unwrap()..).take_while(goes_on) {
            fs::write(&progress, seed.to_string()).unwrap();
            // SAFETY: `alarm` has no preconditions.
            unsafe { libc::alarm(SECONDS_PER_CASE) };
            case(&mut StdRng::seed_from_u64(seed));
        }
        return;
    }
    let (folder, test) = (Folder::new(), std::thread::current().name().unwrap().to_owned());
    let (mut next, mut failures) = (first, Vec::new());
    while failures.len() < MOST_FAILURES {
        let progress = folder.write("progress", next.to_string());
        let mut child = Command::new(env::current_exe().unwrap());
        child
            .args([&test, "--exact", "--nocapture"])
            .env(PROGRESS, &progress)
            .env("RUST_BACKTRACE", "0")
            .env("TMPDIR", folder.path(""));
        let left = seconds.map(|all| Duration::from_secs(all).saturating_sub(started.elapsed()));
        child.envs(left.map(|left| ("PELTON_FUZZ_SECONDS", left.as_secs().to_string())));
        let ended = child.output().unwrap();
        next = fs::read_to_string(progress).unwrap().parse::<u64>().unwrap() + 1;
        if ended.status.success() {
            break;
        }
        let messages = String::from_utf8_lossy(&ended.stderr);
        let last = Vec::from_iter(
            messages.lines().rev().filter(|line| !line.starts_with("note: ")).take(3),
        );
        failures.push(format!("seed {}, signal {:?}: {last:?}", next - 1, ended.status.signal()));
    }
    if seconds.is_some() {
        // `eprintln!` would be captured and hidden.
        writeln!(std::io::stderr(), "{test}: {} cases", next - first).ok();
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(next > first + 1, "no case ran");
}

fn small_session() -> Session {
    Session::builder().master("local[1]").gpu(GpuMode::Off).memory(256 << 20).build().unwrap()
}

/// The statement must succeed, or fail with an error that has `name`.
#[track_caller]
fn assert_answers_or_names(session: &Session, sql: &str, name: &str) {
    if let Err(error) = run(session, sql) {
        let message = error.to_string();
        assert!(message.contains(name) && !message.contains("internal error"), "{sql}: {message}");
    }
}

fn pick<'a, T>(dice: &mut StdRng, choices: &'a [T]) -> &'a T {
    &choices[dice.random_range(0..choices.len())]
}

/// Flips a few bits, or makes a length of some bytes huge. Footers are hit as often as all the rest.
fn flip_bits(dice: &mut StdRng, bytes: &mut [u8]) {
    for _ in 0..*pick(dice, &[1, 1, 1, 2, 4]) {
        let from = if dice.random() { 0 } else { bytes.len().saturating_sub(600) };
        let at = dice.random_range(from..bytes.len());
        if dice.random_ratio(1, 8) {
            let end = bytes.len().min(at + dice.random_range(1..=8));
            bytes[at..end].fill(0xff);
        } else {
            bytes[at] ^= 1 << dice.random_range(0..8);
        }
    }
}

/// Inserts some of `words`, and drops, repeats or changes runs of bytes.
fn edit_text(dice: &mut StdRng, text: &mut Vec<u8>, words: &[&str]) {
    for _ in 0..dice.random_range(1..=4) {
        let start = dice.random_range(0..=text.len());
        let end = text.len().min(start + dice.random_range(0..20));
        match dice.random_range(0..12) {
            0 => text.truncate(start),
            1 | 2 => drop(text.drain(start..end)),
            3 => drop(text.splice(start..start, text[start..end].repeat(dice.random_range(1..50)))),
            4 => text.insert(start, dice.random()),
            5 => drop(text.splice(start..start, pick(dice, words).repeat(3000).into_bytes())),
            _ => drop(text.splice(start..start, pick(dice, words).bytes())),
        }
    }
}

/// Changes one part of a value, so that it is still JSON and most often of the same type.
fn edit_json(dice: &mut StdRng, value: &mut Value, texts: &[&str]) {
    match value {
        _ if dice.random_ratio(1, 40) => *value = Value::Null,
        Value::Object(fields) if !fields.is_empty() => {
            let at = dice.random_range(0..fields.len());
            edit_json(dice, fields.values_mut().nth(at).unwrap(), texts);
        }
        Value::Array(items) if !items.is_empty() => {
            let at = dice.random_range(0..items.len());
            match dice.random_range(0..8) {
                0 => items.clear(),
                1 => drop(items.remove(at)),
                2 => items.push(items[at].clone()),
                _ => edit_json(dice, &mut items[at], texts),
            }
        }
        Value::Array(items) => items.push(dice.random_range(0..3).into()),
        Value::Bool(flag) => *flag = !*flag,
        Value::String(_) => *value = (*pick(dice, texts)).into(),
        _ => *value = (*pick(dice, &[0, 1, 2, 3, 1000, u32::MAX.into(), 1 << 40, u64::MAX])).into(),
    }
}

//! A job's progress on a terminal: a bar for each stage that is running.

use std::time::Duration;

use datafusion::common::extensions_options;
use datafusion::config::ConfigExtension;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use pelton_base::jobs::{AttemptState, JobStatus, StageStatus};

/// A job that ends sooner shows nothing.
const DELAY: Duration = Duration::from_secs(1);
const INTERVAL: Duration = Duration::from_millis(200);
const MOST_BARS: usize = 4;
const STEPS: u64 = 1000;

extensions_options! {
    /// The `display.*` settings.
    pub(crate) struct DisplayOptions {
        /// Show the stages of a long job on standard error, if that is a terminal.
        pub progress: bool, default = false
    }
}

impl ConfigExtension for DisplayOptions {
    const PREFIX: &'static str = "display";
}

/// Calls `draw` now and then, until it gives nothing. The session's own threads may all be busy.
pub(super) fn keep_drawing(draw: impl Fn() -> Option<()> + Send + 'static) {
    let repeat = move || {
        std::thread::sleep(DELAY);
        while draw().is_some() {
            std::thread::sleep(INTERVAL);
        }
    };
    std::thread::Builder::new().name("pelton-progress".into()).spawn(repeat).ok();
}

/// They leave the terminal when this is dropped.
#[derive(Default)]
pub(super) struct Bars {
    all: MultiProgress,
    lines: Vec<ProgressBar>,
}

impl Bars {
    pub fn draw(&mut self, job: &JobStatus) {
        if job.elapsed < DELAY {
            return;
        }
        let is_open = |(_, stage): &(usize, &StageStatus)| stage.tasks_done() < stage.tasks;
        let has_begun = |(_, stage): &(usize, &StageStatus)| {
            stage.inputs.iter().all(|&input| !is_open(&(input, &job.stages[input])))
                || stage.attempts.iter().any(|own| own.state == AttemptState::Succeeded)
        };
        let stages = job.stages.iter().enumerate().filter(is_open).filter(has_begun);
        let stages = Vec::from_iter(stages.take(MOST_BARS));
        self.keep(stages.len());
        for (at, (number, stage)) in stages.into_iter().enumerate() {
            if at == self.lines.len() {
                let style = ProgressStyle::with_template("{prefix} [{bar:20}] {wide_msg}");
                let style = style.expect("the template is valid").progress_chars("=> ");
                self.lines.push(self.all.add(ProgressBar::new(STEPS).with_style(style)));
            }
            let (line, done, tasks) = (&self.lines[at], stage.tasks_done(), stage.tasks);
            let share = stage.share_read.unwrap_or(done as f64 / tasks as f64);
            let (seconds, steps) = (job.elapsed.as_secs(), stage.operators.join(", "));
            line.set_prefix(format!("Stage {number}, {} to follow", job.stages.len() - number - 1));
            line.set_position((share * STEPS as f64) as u64);
            line.set_message(format!("{done}/{tasks} tasks, {seconds} s: {steps}"));
        }
    }

    fn keep(&mut self, count: usize) {
        for line in self.lines.drain(count.min(self.lines.len())..) {
            line.finish_and_clear();
        }
    }
}

impl Drop for Bars {
    fn drop(&mut self) {
        self.keep(0);
    }
}

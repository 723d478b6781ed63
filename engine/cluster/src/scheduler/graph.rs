//! Which tasks of a job are ready, and which must run again when rows are lost.
//!
//! Nothing that happens to one task looks at any other. Only the end of a stage or a loss does.

use std::collections::VecDeque;

use crate::protocol::{AttemptId, StageSpec};

/// A stage, and a task's position in it.
pub(super) type TaskId = (usize, usize);

#[derive(Clone, Default)]
pub(super) struct Task {
    /// The attempt that last gave its rows, also if those have been lost.
    pub latest: Option<AttemptId>,
    pub has_rows: bool,
    pub running: Vec<AttemptId>,
    pub failures: usize,
    pub lost_workers: usize,
    /// Whether it is in the queue, or has been taken from there and not yet started.
    is_queued: bool,
}

struct Stage {
    inputs: Vec<usize>,
    /// Those that it waits for.
    earlier: Vec<usize>,
    readers: Vec<usize>,
    tasks: Vec<Task>,
    missing: usize,
    /// Whether its rows are needed, and its inputs are there.
    is_open: bool,
    /// Whether a task that is missing may be neither queued nor running.
    has_gaps: bool,
}

pub(super) struct Graph {
    stages: Vec<Stage>,
    queue: VecDeque<TaskId>,
    is_stale: bool,
}

impl Graph {
    pub fn new(stages: &[StageSpec]) -> Self {
        let stage = |spec: &StageSpec| Stage {
            inputs: spec.inputs.clone(),
            earlier: spec.earlier().collect(),
            readers: Vec::new(),
            tasks: vec![Task::default(); spec.files.len()],
            missing: spec.files.len(),
            is_open: false,
            has_gaps: true,
        };
        let mut all = Vec::from_iter(stages.iter().map(stage));
        for (at, spec) in stages.iter().enumerate() {
            spec.inputs.iter().for_each(|&input| all[input].readers.push(at));
        }
        Self { stages: all, queue: VecDeque::new(), is_stale: true }
    }

    pub fn task(&mut self, (stage, task): TaskId) -> &mut Task {
        &mut self.stages[stage].tasks[task]
    }

    pub fn tasks(&self, stage: usize) -> &[Task] {
        &self.stages[stage].tasks
    }

    pub fn missing(&self, stage: usize) -> usize {
        self.stages[stage].missing
    }

    pub fn is_open(&self, stage: usize) -> bool {
        self.stages[stage].is_open
    }

    /// Gives the stages that have tasks to [`queue`](Self::queue) since the last call.
    pub fn open(&mut self) -> Vec<usize> {
        if !std::mem::take(&mut self.is_stale) {
            return Vec::new();
        }
        let (mut is_needed, mut opened) = (vec![false; self.stages.len()], Vec::new());
        is_needed[self.stages.len() - 1] = true;
        for at in (0..self.stages.len()).rev() {
            let Stage { inputs, earlier, missing, .. } = &self.stages[at];
            let is_wanted = is_needed[at] && *missing > 0;
            inputs.iter().for_each(|&input| is_needed[input] |= is_wanted);
            let is_open = is_wanted && earlier.iter().all(|&other| self.missing(other) == 0);
            let stage = &mut self.stages[at];
            stage.has_gaps |= !std::mem::replace(&mut stage.is_open, is_open);
            opened.extend((is_open && std::mem::take(&mut stage.has_gaps)).then_some(at));
        }
        opened.reverse();
        opened
    }

    /// It does nothing for a task that is done, running or queued.
    pub fn queue(&mut self, id: TaskId) {
        let task = self.task(id);
        if !task.has_rows
            && task.running.is_empty()
            && !std::mem::replace(&mut task.is_queued, true)
        {
            self.queue.push_back(id);
        }
    }

    /// The caller starts the task, or gives it back.
    pub fn next(&mut self) -> Option<TaskId> {
        loop {
            let id = self.queue.pop_front()?;
            if self.is_open(id.0) {
                return Some(id);
            }
            self.task(id).is_queued = false;
        }
    }

    pub fn give_back(&mut self, id: TaskId) {
        self.queue.push_front(id);
    }

    pub fn start(&mut self, id: TaskId, run: AttemptId) {
        let task = self.task(id);
        task.is_queued = false;
        task.running.push(run);
    }

    pub fn succeed(&mut self, id: TaskId, run: AttemptId) {
        let task = self.task(id);
        (task.latest, task.has_rows) = (Some(run), true);
        self.stages[id.0].missing -= 1;
        self.is_stale |= self.missing(id.0) == 0;
    }

    pub fn lose(&mut self, id: TaskId) {
        self.task(id).has_rows = false;
        // Its readers must learn where the new rows are, however soon they come.
        for reader in self.stages[id.0].readers.clone() {
            self.stages[reader].is_open = false;
        }
        let stage = &mut self.stages[id.0];
        (stage.missing, stage.has_gaps, self.is_stale) = (stage.missing + 1, true, true);
    }
}

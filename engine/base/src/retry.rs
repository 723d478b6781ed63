//! The one policy for trying again. It holds for queries, datasets and MapReduce jobs alike.

/// How often a task is tried after a failure that may pass: a store's, a crash of the user's program
/// or command, or the loss of its worker.
pub const TASK_ATTEMPTS: usize = 4;

/// How often a job makes rows again that it cannot fetch from one worker.
pub const FETCH_ATTEMPTS: usize = 10;

/// How often a job starts again because it lost rows that could differ when they are made again.
pub const JOB_RESTARTS: usize = 3;

/// How often a statement or an action is planned again because a worker has lost rows that it kept
/// from an earlier job, such as a cached dataset. Each worker's loss is found by itself.
pub const RECOVERIES: usize = 20;

/// How often a job is submitted again because its scheduler was lost.
pub const FAILOVERS: usize = 10;

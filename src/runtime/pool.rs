//! Where work runs: on the calling thread, or on a pool that lives for one call.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use crate::error::Result;
use crate::runtime::cancel::Control;

/// Jobs of fewer operations, a millisecond's worth, cost less than starting threads for them.
const TINY: f64 = 1e7;
const WATCH_INTERVAL: Duration = Duration::from_millis(50);

/// What a job may use.
#[derive(Clone, Copy, Debug)]
pub struct Workers<'a> {
    /// The number of threads in the current pool; 1 if there is no pool.
    pub threads: usize,
    /// The stop flag and the progress counter.
    pub control: &'a Control,
}

impl Workers<'_> {
    /// Whether rayon may be used.
    pub fn parallel(&self) -> bool {
        self.threads > 1
    }

    /// Calls `fill` with the index and the items of each chunk of `items`, until the job is stopped.
    pub fn fill_chunks<T: Send>(
        &self,
        items: &mut [T],
        size: usize,
        fill: impl Fn(usize, &mut [T]) + Sync,
    ) {
        let fill = |(index, chunk)| self.control.running().then(|| fill(index, chunk));
        if self.parallel() {
            let batch = (items.len() / size / (64 * self.threads)).clamp(1, 16);
            items.par_chunks_mut(size).enumerate().with_max_len(batch).try_for_each(fill);
        } else {
            items.chunks_mut(size).enumerate().try_for_each(fill);
        }
    }
}

/// Runs jobs on a number of threads, while the calling thread watches them.
///
/// No thread outlives a job, so a process can fork between jobs.
pub struct Runner<'a> {
    /// The most threads to use.
    pub threads: usize,
    /// Called on the calling thread about every 50 ms. It may read progress and stop the job.
    pub watch: &'a mut (dyn FnMut(&Control) + Send),
}

impl Runner<'_> {
    /// Runs a job of roughly `work` operations.
    pub fn run<T: Send>(&mut self, work: f64, job: impl FnOnce(Workers) -> T + Send) -> Result<T> {
        let control = &Control::default();
        if work < TINY {
            return Ok(job(Workers { threads: 1, control }));
        }
        let threads = self.threads.min((2.0 * work / TINY) as usize).max(1);
        let pool = ThreadPoolBuilder::new().num_threads(threads).build()?;
        let mut result = None;
        // The sender only signals, by being dropped, that the job has ended or panicked.
        let (alive, ended) = channel::<()>();
        pool.in_place_scope(|scope| {
            scope.spawn(|_| {
                let _alive = alive;
                result = Some(job(Workers { threads, control }));
            });
            while ended.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                (self.watch)(control);
            }
        });
        control.check()?;
        Ok(result.expect("the scope waits for the job"))
    }
}

/// Runs `task` on `0..count`. Unless `parallel`, it stays clear of rayon, whose global pool would
/// hang in a forked child.
pub(crate) fn map_tasks<T: Send>(
    count: usize,
    parallel: bool,
    task: impl Fn(usize) -> T + Sync,
) -> Vec<T> {
    if parallel {
        (0..count).into_par_iter().with_max_len(1).map(&task).collect()
    } else {
        (0..count).map(task).collect()
    }
}

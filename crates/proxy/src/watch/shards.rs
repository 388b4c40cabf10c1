//! The tasks that run the upstream watches of one stream. Dropping them closes those watches.

use std::{collections::HashMap, sync::Arc};

use corral_api::Encoding;
use tokio::{
    sync::mpsc,
    task::{AbortHandle, JoinSet},
};

use super::upstream::{Report, Start, UpstreamWatches};

/// One task. Its reports carry a number that no other task gets, so those that are still queued
/// when it is stopped can be told from its successor's.
pub(super) struct Task {
    pub(super) shard: String,
    /// The number of its upstream watch in the merge.
    pub(super) upstream: usize,
    /// Set until a shard that was suspended is connected again.
    pub(super) is_returning: bool,
    abort: AbortHandle,
}

pub(super) struct ShardTasks {
    pub(super) encoding: Encoding,
    reports: mpsc::Sender<(usize, Report)>,
    running: JoinSet<()>,
    tasks: HashMap<usize, Task>,
    started: usize,
}

impl ShardTasks {
    pub(super) fn new(encoding: Encoding, reports: mpsc::Sender<(usize, Report)>) -> Self {
        Self {
            encoding,
            reports,
            running: JoinSet::new(),
            tasks: HashMap::new(),
            started: 0,
        }
    }

    pub(super) fn start(&mut self, upstream: usize, source: Arc<UpstreamWatches>, start: Start) {
        self.started += 1;
        let (shard, is_returning) = (start.shard.clone(), start.was_open);
        let watch = source.run(self.started, start, self.encoding, self.reports.clone());
        let abort = self.running.spawn(watch);
        self.tasks.insert(
            self.started,
            Task {
                shard,
                upstream,
                is_returning,
                abort,
            },
        );
    }

    pub(super) fn stop(&mut self, shard: &str) {
        for (_, task) in self.tasks.extract_if(|_, task| task.shard == shard) {
            task.abort.abort();
        }
        while self.running.try_join_next().is_some() {}
    }

    /// The task whose reports carry `number`, unless it has been stopped.
    pub(super) fn get(&mut self, number: usize) -> Option<&mut Task> {
        self.tasks.get_mut(&number)
    }

    pub(super) fn any_is_returning(&self) -> bool {
        self.tasks.values().any(|task| task.is_returning)
    }
}

//! What processes and threads have used, as Linux's `/proc` counts it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use corral_testkit::memory_mib;

/// Reads the CPU time of some processes, or of one thread.
#[derive(Clone)]
pub(super) enum Meter {
    Processes(Vec<u32>),
    Thread(PathBuf),
}

impl Meter {
    pub(super) const NOTHING: Self = Self::Processes(Vec::new());

    pub(super) fn process(id: u32) -> Self {
        Self::Processes(vec![id])
    }

    pub(super) fn this_thread() -> Result<Self> {
        Ok(Self::Thread(fs::canonicalize("/proc/thread-self")?))
    }

    /// The milliseconds on a CPU so far. `stat` would count only whole ticks of 10 ms.
    pub(super) fn cpu(&self) -> f64 {
        let threads = |id: &u32| fs::read_dir(format!("/proc/{id}/task")).expect("a live process");
        match self {
            Self::Thread(thread) => thread_cpu(thread),
            Self::Processes(ids) => (ids.iter().flat_map(threads).flatten())
                .map(|thread| thread_cpu(&thread.path()))
                .sum(),
        }
    }
}

/// Nothing, for a thread that has just ended.
fn thread_cpu(thread: &Path) -> f64 {
    let text = fs::read_to_string(thread.join("schedstat")).unwrap_or_default();
    let nanoseconds = text.split(' ').next().and_then(|word| word.parse().ok());
    nanoseconds.unwrap_or(0.0) / 1e6
}

/// In MiB.
#[derive(Clone, Copy)]
pub(super) struct Memory {
    pub(super) resident: f64,
    /// The part that is not the program's file or a library's, which processes share.
    pub(super) anonymous: f64,
    pub(super) peak: f64,
}

impl Memory {
    pub(super) fn of(id: u32) -> Result<Self> {
        Ok(Self {
            resident: memory_mib(id, "VmRSS")?,
            anonymous: memory_mib(id, "RssAnon")?,
            peak: memory_mib(id, "VmHWM")?,
        })
    }
}

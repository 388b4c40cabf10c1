//! Passing signals on, once. The command shares our process group, so a terminal's Ctrl-C reaches
//! it without us; many programs take a second one as an order to quit without cleaning up.

use std::io;

use nix::unistd;
use rustix::process::{self, Pid, Signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::Origin;
use tokio::process::Child;
use tokio::sync::mpsc;

const PASSED_ON: [i32; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

pub(super) struct Signals(mpsc::UnboundedReceiver<Origin>);

impl Signals {
    pub(super) fn catch() -> io::Result<Self> {
        // Under nohup, SIGHUP is ignored. Were we to catch it, the command would not inherit that.
        let wanted = PASSED_ON
            .into_iter()
            .filter(|&signal| signal != SIGHUP || !ignores(SIGHUP));
        let mut signals = SignalsInfo::<WithOrigin>::new(wanted)?;
        let (sender, receiver) = mpsc::unbounded_channel();
        std::thread::Builder::new()
            .spawn(move || signals.forever().try_for_each(|origin| sender.send(origin)))?;
        Ok(Self(receiver))
    }

    pub(super) async fn next(&mut self) -> Caught {
        match self.0.recv().await {
            Some(origin) => Caught(origin),
            None => std::future::pending().await,
        }
    }
}

pub(super) struct Caught(Origin);

impl Caught {
    pub(super) fn number(&self) -> i32 {
        self.0.signal
    }

    pub(super) fn pass_to(&self, child: &Child) {
        let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        if let Some((pid, signal)) = pid.zip(Signal::from_named_raw(self.number()))
            && !self.has_reached(pid)
        {
            // It fails only if the command has just ended.
            _ = process::kill_process(pid, signal);
        }
    }

    /// A session or group that began outside our PID namespace has the id 0, as in a container.
    /// rustix cannot represent that, so nix asks.
    fn has_reached(&self, child: Pid) -> bool {
        let child = unistd::Pid::from_raw(child.as_raw_pid());
        let from_kernel = self.0.process.is_none_or(|sender| sender.pid == 0);
        let leader = unistd::getsid(None) == Ok(unistd::getpid());
        went_to_group(self.number(), from_kernel, leader)
            && unistd::getpgid(Some(child)) == Ok(unistd::getpgrp())
    }
}

/// A terminal's keys go to the whole group, but its hang-up goes to the session's leader alone.
fn went_to_group(signal: i32, from_kernel: bool, session_leader: bool) -> bool {
    from_kernel && (matches!(signal, SIGINT | SIGQUIT) || (signal == SIGHUP && !session_leader))
}

/// Known on Linux only.
fn ignores(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_terminal_gave_the_whole_group_is_held_back() {
        let held = |from_kernel, leader| {
            let signals = PASSED_ON.into_iter();
            Vec::from_iter(signals.filter(|&signal| went_to_group(signal, from_kernel, leader)))
        };
        assert_eq!(held(true, false), [SIGHUP, SIGINT, SIGQUIT]);
        assert_eq!(held(true, true), [SIGINT, SIGQUIT]);
        assert!(held(false, false).is_empty() && held(false, true).is_empty());
    }
}

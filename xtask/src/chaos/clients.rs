//! The clients of one proxy, each under audit: informers, and a reader of paged lists.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::sync::mpsc::Receiver;

use anyhow::{Context, Result};
use corral_testkit::{Client, Informer, Lab, Mode, Relay, Signal, eventually, scratch_dir};
use serde_json::Value;

use super::audit::{Audit, Tally};
use super::traffic;
use super::truth::Truth;

/// client-go's back-off grows to a minute over a few faults, so an informer is replaced after it
/// has been through this many. A veteran never is.
const INFORMERS: usize = 3;

pub(super) struct Clients {
    /// The network between them and the proxy.
    pub(super) wire: Relay,
    pub(super) tally: Tally,
    client: Client,
    truth: Truth,
    scope: Vec<String>,
    informers: VecDeque<Observer>,
    veterans: Vec<Observer>,
    started: usize,
    lists: (Receiver<Option<Value>>, Audit),
}

impl Clients {
    pub(super) fn start(
        direct: &Client,
        truth: &Truth,
        scope: &[String],
        veterans: usize,
    ) -> Result<Self> {
        let wire = Relay::start(&[direct.endpoint.address()]);
        let mut clients = Self {
            client: direct.at(&wire.before(&direct.endpoint)),
            wire,
            tally: Tally::default(),
            truth: truth.clone(),
            scope: scope.to_vec(),
            informers: VecDeque::new(),
            veterans: Vec::new(),
            started: 0,
            lists: (traffic::lists(direct.clone()), Audit::new(truth, scope)),
        };
        clients.informers = (0..INFORMERS)
            .map(|_| clients.witness())
            .collect::<Result<_>>()?;
        clients.veterans = (0..veterans)
            .map(|_| clients.witness())
            .collect::<Result<_>>()?;
        Ok(clients)
    }

    fn witness(&mut self) -> Result<Observer> {
        let mode = Mode::ALL[self.started % Mode::ALL.len()];
        self.started += 1;
        let path = scratch_dir().join("journal");
        Ok(Observer {
            informer: Informer::journaling(&self.client, mode, &path),
            mode,
            journal: File::open(path)?,
            unread: String::new(),
            audit: Audit::new(&self.truth, &self.scope),
        })
    }

    /// Waits until all but the veterans have heard of writes that are yet to be made.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        let now = self.truth.revision();
        eventually("the clients to catch up", || {
            let outcome = self.check();
            let informers = self.informers.iter().map(|witness| &witness.audit);
            let mut audits = informers.chain([&self.lists.1]);
            (outcome.is_err() || audits.all(|audit| audit.has_passed(now))).then_some(outcome)
        })
    }

    fn check(&mut self) -> Result<()> {
        for witness in self.informers.iter_mut().chain(&mut self.veterans) {
            let outcome = witness.check(&mut self.tally);
            outcome.with_context(|| format!("an informer ({:?})", witness.mode))?;
        }
        let (lists, audit) = &mut self.lists;
        let outcome = audit.take(lists.try_iter().flatten(), &mut self.tally);
        outcome.context("the reader of paged lists")
    }

    /// Waits until the caches equal the server, in a scope that stands still.
    pub(super) fn converge(&self, lab: &Lab) {
        for witness in &self.informers {
            witness.informer.converge(lab, &self.scope);
        }
    }

    pub(super) fn replace_oldest(&mut self) -> Result<()> {
        self.check()?;
        self.informers.pop_front();
        let newest = self.witness()?;
        self.informers.push_back(newest);
        Ok(())
    }

    /// From now on the veterans are waited for too.
    pub(super) fn recall_veterans(&mut self) {
        self.informers.extend(self.veterans.drain(..));
    }

    pub(super) fn signal_oldest(&mut self, signal: Signal) {
        self.informers[0].informer.signal(signal);
    }
}

struct Observer {
    informer: Informer,
    mode: Mode,
    journal: File,
    /// The start of a line that is still being written.
    unread: String,
    audit: Audit,
}

impl Observer {
    fn check(&mut self, tally: &mut Tally) -> Result<()> {
        self.journal.read_to_string(&mut self.unread)?;
        let end = self.unread.rfind('\n').map_or(0, |at| at + 1);
        let lines = self.unread.drain(..end);
        let entries = lines.as_str().lines().map(serde_json::from_str);
        self.audit
            .take(entries.collect::<Result<Vec<_>, _>>()?, tally)
    }
}

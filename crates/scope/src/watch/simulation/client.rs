//! A reflector that resumes from the last version it saw, and checks all that it is told.

use corral_api::Revision;

use super::store::{Event, NAMESPACES, Replayed, Store};
use crate::watch::Output;

pub(crate) struct Client {
    /// For each namespace, the version up to which it has every event. It is 0 for one that it lacks.
    pub(crate) has: [Revision; NAMESPACES],
    /// The namespaces of which it has been sent only some of the objects to add or delete.
    partial: [bool; NAMESPACES],
    pub(crate) last: Revision,
    /// Whether `last` came from a GET, of which the proxy knows nothing.
    pub(crate) from_get: bool,
}

impl Client {
    pub(crate) fn at(revision: Revision, scope: &[usize], from_get: bool) -> Self {
        Self {
            has: std::array::from_fn(|n| {
                if scope.contains(&n) {
                    revision
                } else {
                    Revision(0)
                }
            }),
            partial: [false; NAMESPACES],
            last: revision,
            from_get,
        }
    }

    pub(crate) fn receive(&mut self, output: Output<Event>, store: &Store) -> Result<(), String> {
        self.from_get = false;
        let Event {
            namespace,
            revision,
            replayed,
        } = match output {
            Output::Event(event) => event,
            Output::Bookmark(revision) => {
                self.last = revision;
                return Ok(());
            }
        };
        self.last = revision;
        let (has, is_partial) = (&mut self.has[namespace], &mut self.partial[namespace]);
        if *is_partial != replayed.is_some_and(|replayed| !replayed.is_first) {
            return Err(format!(
                "event {revision} broke into the objects of namespace {namespace}"
            ));
        }
        if let Some(Replayed {
            adds,
            listed,
            is_last,
            ..
        }) = replayed
        {
            let (before, after) = if adds {
                (Revision(0), listed)
            } else {
                (listed, Revision(0))
            };
            if store.count(namespace, *has) != store.count(namespace, before) {
                return Err(format!(
                    "namespace {namespace} was replayed onto a cache at {has}"
                ));
            }
            *is_partial = !is_last;
            *has = if is_last { after } else { before };
            return Ok(());
        }
        if store.after(namespace, *has) != Some(revision) {
            let fault = if revision <= *has {
                "was repeated"
            } else {
                "came after a lost one"
            };
            return Err(format!("event {revision} {fault}"));
        }
        *has = revision;
        Ok(())
    }

    pub(crate) fn check_converged(&self, scope: &[usize], store: &Store) -> Result<(), String> {
        for (namespace, has) in self.has.into_iter().enumerate() {
            let wanted = if scope.contains(&namespace) {
                store.revision
            } else {
                Revision(0)
            };
            if self.partial[namespace]
                || store.count(namespace, has) != store.count(namespace, wanted)
            {
                return Err(format!(
                    "namespace {namespace} is cached at {has}, and the scope is {scope:?}"
                ));
            }
        }
        Ok(())
    }
}

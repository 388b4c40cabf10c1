//! A reflector that resumes from the last version it saw, and checks all that it is told.

use corral_api::Revision;

use super::store::{Event, NAMESPACES, Store};
use crate::watch::Output;

pub(super) struct Client {
    /// The namespaces that its cache is of.
    scope: Vec<usize>,
    /// For each namespace, the version up to which it has every event.
    has: [Revision; NAMESPACES],
    pub(super) last: Revision,
    /// Whether `last` came from a GET, of which the proxy knows nothing.
    pub(super) from_get: bool,
}

impl Client {
    pub(super) fn at(revision: Revision, scope: &[usize], from_get: bool) -> Self {
        Self {
            scope: scope.to_vec(),
            has: [revision; NAMESPACES],
            last: revision,
            from_get,
        }
    }

    pub(super) fn receive(&mut self, output: Output<Event>, store: &Store) -> Result<(), String> {
        self.from_get = false;
        let Event {
            namespace,
            revision,
        } = match output {
            Output::Event(event) => event,
            Output::Bookmark(revision) => {
                self.last = revision;
                return Ok(());
            }
        };
        let expected = store.after(namespace, self.has[namespace]);
        if !self.scope.contains(&namespace) {
            return Err(format!(
                "event {revision} is of a namespace that the client never listed"
            ));
        }
        if expected != Some(revision) {
            let fault = if revision <= self.has[namespace] {
                "was repeated"
            } else {
                "came after a lost one"
            };
            return Err(format!("event {revision} {fault}"));
        }
        (self.has[namespace], self.last) = (revision, revision);
        Ok(())
    }

    pub(super) fn check_converged(&self, scope: &[usize], store: &Store) -> Result<(), String> {
        if self.scope != scope {
            return Err(format!(
                "the cache is of {:?}, but the scope is {scope:?}",
                self.scope
            ));
        }
        match scope
            .iter()
            .find_map(|namespace| store.after(*namespace, self.has[*namespace]))
        {
            Some(revision) => Err(format!("event {revision} was lost")),
            None => Ok(()),
        }
    }
}

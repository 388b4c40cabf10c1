//! What a pass returns.

use corral_manifest::{Object, Subject};
use corral_rbac::Rights;

use crate::report::{Caution, DropReason, Effect, Escape, Finding, Findings, Holding, Reason};

/// Who applies an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Applier {
    Tenant,
    /// The tenant, who must first be allowed to bind the ClusterRole that the object refers to.
    Delegate,
    /// A cluster admin. An object cannot go to the admin without a reason for the request.
    Admin(Reason),
}

/// The objects that a pass has placed, and what it has found.
///
/// - It only grows. Each pass starts with an empty one, and the pipeline adds them up.
/// - Objects keep the order in which they were placed, and that order shows in the output.
/// - Recording the same finding twice changes nothing, and neither does recording no rights.
#[derive(Default)]
#[must_use]
pub(crate) struct Outcome {
    pub(crate) placed: Vec<(Object, Applier)>,
    pub(crate) findings: Findings,
}

impl Outcome {
    pub(crate) fn add(&mut self, other: Self) {
        self.placed.extend(other.placed);
        self.findings.extend(other.findings);
    }

    /// Adds the outcome of a pass, and returns the value that came with it.
    pub(crate) fn take<T>(&mut self, (value, other): (T, Self)) -> T {
        self.add(other);
        value
    }

    pub(crate) fn place(&mut self, object: Object, applier: Applier) {
        self.placed.push((object, applier));
    }

    /// Asks the admin to apply `objects`.
    pub(crate) fn ask(&mut self, objects: impl IntoIterator<Item = Object>, reason: Reason) {
        for object in objects {
            self.place(object, Applier::Admin(reason));
        }
    }

    pub(crate) fn note(&mut self, finding: Finding) {
        self.findings.insert(finding);
    }

    pub(crate) fn warn(&mut self, caution: Caution, about: impl ToString) {
        self.note(Finding::Caution(caution, about.to_string()));
    }

    pub(crate) fn escape(&mut self, escape: Escape, who: impl ToString, what: impl ToString) {
        self.note(Finding::Escape(escape, who.to_string(), what.to_string()));
    }

    pub(crate) fn effect(&mut self, effect: Effect, about: impl ToString) {
        self.note(Finding::Effect(effect, about.to_string()));
    }

    /// Records that each of `subjects` holds `rights`.
    pub(crate) fn hold(&mut self, subjects: &[Subject], how: Holding, rights: &Rights) {
        for subject in subjects.iter().filter(|_| !rights.is_empty()) {
            self.note(Finding::Held(subject.clone(), how.clone(), rights.clone()));
        }
    }

    /// Records that `subjects` lose `rights`. A role that nothing binds has no subjects.
    pub(crate) fn lose(&mut self, subjects: &[Subject], why: DropReason, rights: &Rights) {
        let nobody = subjects.is_empty().then_some(None);
        let losers = subjects.iter().cloned().map(Some).chain(nobody);
        for loser in losers.filter(|_| !rights.is_empty()) {
            self.note(Finding::Dropped(why, loser, rights.clone()));
        }
    }
}

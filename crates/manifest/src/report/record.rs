//! How the passes write into the report. Recording the same thing twice changes nothing.

use corral_rbac::Rights;

use super::{Caution, Dropped, Holder, INSTALL_LABEL, Items, Reason, Report};
use crate::{Object, Subject};

impl Report {
    pub(crate) fn caution(&mut self, caution: Caution, about: impl ToString) {
        self.cautions
            .entry(caution)
            .or_default()
            .insert(about.to_string());
    }

    pub(crate) fn ask(&mut self, object: &Object, reason: Reason) {
        let shared = matches!(
            reason,
            Reason::Admission
                | Reason::LiveAggregate
                | Reason::ApiService
                | Reason::ClusterScoped
                | Reason::ForeignNamespace
        );
        if shared && object.label(INSTALL_LABEL).is_none() {
            self.caution(Caution::Shared, object);
        }
        list(self.asks.entry(reason).or_default(), object);
    }

    pub(crate) fn leave_out(&mut self, object: &Object, reason: Reason) {
        list(self.left_out.entry(reason).or_default(), object);
    }

    /// Notes a binding of the input that the output no longer holds.
    pub(crate) fn replace(&mut self, binding: &Object) {
        let namespace = binding
            .namespace()
            .filter(|_| binding.kind() == "RoleBinding");
        self.stale
            .insert((namespace.map(Into::into), binding.name().into()));
    }

    pub(crate) fn drop_rights(&mut self, subjects: &[Subject], rights: &Rights, why: Dropped) {
        let nobody = subjects.is_empty().then_some(None);
        for subject in subjects
            .iter()
            .cloned()
            .map(Some)
            .chain(nobody)
            .filter(|_| !rights.is_empty())
        {
            self.dropped
                .entry(why)
                .or_default()
                .entry(subject)
                .or_default()
                .extend(rights.clone());
        }
    }

    pub(crate) fn unread(&mut self, role: &str, subjects: &[Subject], bound: bool) {
        self.unread
            .entry((role.into(), bound))
            .or_default()
            .extend(subjects.iter().cloned());
    }

    pub(crate) fn grows(&mut self, role: &str, subjects: &[Subject]) {
        self.growing.extend(
            subjects
                .iter()
                .map(|subject| (subject.clone(), role.into())),
        );
    }

    pub(crate) fn borrows(&mut self, workload: &Object, account: Subject) {
        self.borrowed.insert((workload.to_string(), account));
    }

    pub(crate) fn unlimited_webhook(&mut self, name: &str, sees: impl Iterator<Item = String>) {
        for what in sees {
            self.unlimited_webhooks
                .entry(name.into())
                .or_default()
                .insert(what);
        }
    }

    pub(crate) fn give_tenant(&mut self, subject: &Subject, rights: &Rights) {
        self.given
            .entry(subject.clone())
            .or_default()
            .extend(rights.clone());
    }

    pub(crate) fn held_before(&mut self, subjects: &[Subject], rights: &Rights) {
        self.hold(subjects, rights, |holder| &mut holder.before);
    }

    pub(crate) fn held_cluster_wide(&mut self, subjects: &[Subject], rights: &Rights) {
        self.hold(subjects, rights, |holder| &mut holder.cluster);
    }

    pub(crate) fn held_in_scope(&mut self, subjects: &[Subject], rights: &Rights, by_admin: bool) {
        self.hold(subjects, rights, |holder| {
            if by_admin {
                &mut holder.scoped
            } else {
                &mut holder.hers
            }
        });
    }

    /// Notes rights that an admin's act grants in one namespace.
    pub(crate) fn held_in(&mut self, namespace: &str, subjects: &[Subject], rights: &Rights) {
        self.hold(subjects, rights, |holder| {
            holder.local.entry(namespace.into()).or_default()
        });
    }

    fn hold(
        &mut self,
        subjects: &[Subject],
        rights: &Rights,
        part: impl Fn(&mut Holder) -> &mut Rights,
    ) {
        for subject in subjects.iter().filter(|_| !rights.is_empty()) {
            part(self.holders.entry(subject.clone()).or_default()).extend(rights.clone());
        }
    }
}

fn list(items: &mut Items, object: &Object) {
    let namespace = object
        .namespace()
        .filter(|_| !object.kind().starts_with("ClusterRole"));
    let names = items.entry(object.kind().into()).or_default();
    names
        .entry(object.name().into())
        .or_default()
        .extend(namespace.map(Into::into));
}

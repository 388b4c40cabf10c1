//! What goes wrong for an account that is confined, and still looks after cluster-scoped objects.

use corral_rbac::{
    Reach, Right,
    risk::{self, Where},
};

use super::{Caution, Holder, Report};

/// Where client-go records an Event about an object that has no namespace.
const EVENTS_HOME: &str = "default";

impl Report {
    pub(super) fn warn_of_cluster_writers(&mut self) {
        let mut cautions = Vec::new();
        let holders = self.holders.iter();
        for (subject, holder) in holders.filter(|(_, holder)| self.writes_cluster_objects(holder)) {
            if !(holder.hers.is_empty() && holder.scoped.is_empty()) {
                cautions.push((Caution::PartialView, subject.clone()));
            }
            if self.loses_events(holder) {
                cautions.push((Caution::LostEvents, subject.clone()));
            }
        }
        for (caution, subject) in cautions {
            self.caution(caution, subject);
        }
    }

    fn writes_cluster_objects(&self, holder: &Holder) -> bool {
        let findings = risk::assess(&holder.cluster, Where::Cluster, &self.catalog);
        let escaping = findings.iter().filter(|finding| finding.escapes);
        escaping.flat_map(|finding| &finding.rights).any(|right| {
            !right.is_read()
                && right.name().is_none()
                && self.catalog.reach(right) != Reach::Namespaced
        })
    }

    fn loses_events(&self, holder: &Holder) -> bool {
        let selection = self.options.selection.as_ref();
        let in_scope = self.options.scope().iter().any(|name| name == EVENTS_HOME)
            || selection.is_some_and(|selection| selection.covers(EVENTS_HOME));
        let records = ["", "events.k8s.io"].map(|group| Right::new("create", group, "events"));
        let lost = |right| holder.before.covers(right) && !holder.cluster.covers(right);
        !in_scope && records.iter().any(lost)
    }
}

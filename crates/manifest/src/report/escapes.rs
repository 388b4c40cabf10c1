//! Each way out of the scope that remains, and the verdict that follows from them.

use std::{collections::BTreeMap, fmt};

use corral_rbac::{
    Catalog, Rights,
    risk::{self, Where},
};

use super::{Report, text};
use crate::Subject;

/// How well an install is confined.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// It holds no right beyond its scope.
    Confined,
    /// It reads beyond its scope, and changes nothing there.
    ReadsClusterObjects,
    /// Some right or webhook leads out of the scope.
    CanEscape,
    /// It was left its reach.
    ClusterWide,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Confined => "confined",
            Self::ReadsClusterObjects => "confined, reads cluster objects",
            Self::CanEscape => "can escape",
            Self::ClusterWide => "cluster-wide, not confined",
        })
    }
}

/// One way out.
#[derive(Debug)]
pub(super) struct Escape {
    /// What it can do, as a verb phrase.
    pub(super) title: &'static str,
    pub(super) why: &'static str,
    /// Who can, and by which rule.
    pub(super) rules: Vec<String>,
}

/// Who runs a risk, where, and by which rights.
type Runner = (Subject, (String, Rights));

impl Report {
    /// The verdict on the output as a whole.
    pub fn verdict(&self) -> Verdict {
        let scope = self.options.scope();
        let mut holders = self.holders.values();
        if self.options.cluster_wide {
            Verdict::ClusterWide
        } else if !self.escapes.is_empty() {
            Verdict::CanEscape
        } else if holders.any(|holder| {
            !holder.cluster.is_empty()
                || holder
                    .local
                    .keys()
                    .any(|namespace| !scope.contains(namespace))
        }) {
            Verdict::ReadsClusterObjects
        } else {
            Verdict::Confined
        }
    }

    /// Finds the escapes, once every pass has recorded what it granted.
    pub(crate) fn assess(&mut self, catalog: Catalog) {
        self.catalog = catalog;
        let mut found = self.escaping_rights();
        for risk in risk::ALL {
            let mut rules = Vec::new();
            let runners = found.remove(risk.id).unwrap_or_default();
            for (who, (place, rights)) in self.alike(runners.iter().map(|(who, held)| (who, held)))
            {
                rules.extend(text::under(&format!("{who}, {place}"), rights));
            }
            self.escapes.push(Escape {
                title: risk.title,
                why: risk.why,
                rules,
            });
        }
        let unread = self.unread.iter().filter(|((_, bound), _)| *bound);
        let unread = unread.flat_map(|((role, _), subjects)| {
            self.alike(subjects.iter().map(|subject| (subject, role.as_str())))
        });
        let unread = unread
            .map(|(who, role)| format!("{who}: role {role}"))
            .collect();
        self.escapes.push(Escape {
            title: "use roles that went unread",
            why: "They are neither in the input nor built in. Read them before you bind them.",
            rules: unread,
        });
        let growing = self.alike(self.growing.iter().map(|(subject, role)| (subject, role)));
        self.escapes.push(Escape {
            title: "gain whatever is added to its aggregated roles",
            why: "A ClusterRole with the right label extends them cluster-wide, on confined resources too.",
            rules: growing.iter().map(|(who, role)| format!("{who}: role {role}")).collect(),
        });
        let borrowed = self.borrowed.iter();
        self.escapes.push(Escape {
            title: "run as accounts outside the scope",
            why: "The input doesn't make them, so their rights went unread. No flag drops these.",
            rules: borrowed
                .map(|(workload, account)| format!("{workload}: {account}"))
                .collect(),
        });
        let seen = self.unlimited_webhooks.iter();
        self.escapes.push(Escape {
            title: "see or block requests from outside the scope",
            why: "No namespaceSelector keeps these from its webhooks.",
            rules: seen
                .map(|(name, seen)| format!("{name}: {}", text::join(seen)))
                .collect(),
        });
        self.escapes.retain(|escape| !escape.rules.is_empty());
        self.warn_of_cluster_writers();
    }

    fn escaping_rights(&self) -> BTreeMap<&'static str, Vec<Runner>> {
        let scope = self.options.scope();
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for (subject, holder) in &self.holders {
            let in_scope = holder.scoped.union(&holder.hers);
            let mut places = vec![
                ("cluster-wide".to_owned(), Where::Cluster, &holder.cluster),
                ("in the scope".to_owned(), Where::Namespace, &in_scope),
            ];
            for (namespace, rights) in &holder.local {
                let place = if scope.contains(namespace) {
                    Where::Namespace
                } else {
                    Where::ForeignNamespace
                };
                places.push((format!("in {namespace}"), place, rights));
            }
            for (name, place, rights) in places {
                for finding in risk::assess(rights, place, &self.catalog)
                    .into_iter()
                    .filter(|finding| finding.escapes)
                {
                    found
                        .entry(finding.risk.id)
                        .or_default()
                        .push((subject.clone(), (name.clone(), finding.rights)));
                }
            }
        }
        found
    }
}

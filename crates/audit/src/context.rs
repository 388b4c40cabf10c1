//! What every check of an audit or a comparison needs, worked out once.

use std::collections::BTreeMap;

use corral_api::NamespacePattern;
use corral_manifest::{Access, Binding, Held, Subject};
use corral_rbac::{
    Rights,
    risk::{self, Where},
};

use crate::{
    Options, Origin,
    guards::{Guards, Rated},
    paths::Footholds,
    source::Sources,
};

pub(crate) struct Context<'a> {
    pub(crate) access: &'a Access,
    pub(crate) options: &'a Options,
    pub(crate) sources: Sources<'a>,
    pub(crate) footholds: Footholds,
    /// The effective rights of each subject.
    pub(crate) everybody: BTreeMap<Subject, Held>,
    pub(crate) guards: Guards,
}

impl<'a> Context<'a> {
    /// A guard counts only if it keeps to its account's namespace and those of `served`.
    pub(crate) fn new(
        access: &'a Access,
        options: &'a Options,
        served: &[NamespacePattern],
    ) -> Self {
        let subjects = access.subjects().into_iter();
        let mut context = Self {
            access,
            options,
            sources: Sources::new(access),
            footholds: Footholds::new(access),
            everybody: subjects.map(|who| (who.clone(), access.of(&who))).collect(),
            guards: Guards::default(),
        };
        context.guards = Guards::new(&context, served);
        context
    }

    /// The risks that `subject` runs with `rights` in `namespace`, or else cluster-wide.
    pub(crate) fn assess(
        &self,
        subject: &Subject,
        namespace: Option<&str>,
        rights: &Rights,
    ) -> Vec<Rated> {
        self.assess_at(self.reach(subject, namespace), subject, namespace, rights)
    }

    /// The same, for somebody who acts as `subject` and to whom the place is `reach`.
    pub(crate) fn assess_at(
        &self,
        reach: Where,
        subject: &Subject,
        namespace: Option<&str>,
        rights: &Rights,
    ) -> Vec<Rated> {
        let catalog = &self.access.catalog;
        let all = risk::assess(rights, reach, catalog).into_iter();
        all.flat_map(|found| self.guards.rate(subject, namespace, found, catalog))
            .collect()
    }

    /// The bindings that name `subject`, or a group that it is always in.
    pub(crate) fn reaching(&self, subject: &Subject) -> Vec<&'a Binding> {
        let reaches = |bound: &&Binding| bound.subjects.iter().any(|named| named.includes(subject));
        self.access.bindings.iter().filter(reaches).collect()
    }

    pub(crate) fn is_live(&self) -> bool {
        matches!(self.options.origin, Origin::Cluster { .. })
    }

    /// Whether rights in `namespace` are, for `subject`, at home or in somebody else's.
    pub(crate) fn reach(&self, subject: &Subject, namespace: Option<&str>) -> Where {
        let Some(namespace) = namespace else {
            return Where::Cluster;
        };
        let own = match subject {
            Subject::Account { namespace: own, .. } => own == namespace,
            // People have no namespace, so only the control plane's are foreign to them.
            _ => !namespace.starts_with("kube-"),
        };
        let served = &self.options.namespaces;
        if own || served.iter().any(|pattern| pattern.matches(namespace)) {
            Where::Namespace
        } else {
            Where::ForeignNamespace
        }
    }
}

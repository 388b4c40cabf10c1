//! What every check of an audit or a comparison needs, worked out once.

use corral_manifest::{Access, Binding, Subject};
use corral_rbac::risk::Where;

use crate::{Options, Origin, paths::Footholds, source::Sources};

pub(crate) struct Context<'a> {
    pub(crate) access: &'a Access,
    pub(crate) options: &'a Options,
    pub(crate) sources: Sources<'a>,
    pub(crate) footholds: Footholds,
}

impl<'a> Context<'a> {
    pub(crate) fn new(access: &'a Access, options: &'a Options) -> Self {
        Self {
            access,
            options,
            sources: Sources::new(access),
            footholds: Footholds::new(access),
        }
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

//! What the person who installs may do, and what her cluster serves.

use std::collections::BTreeMap;

use corral_rbac::{Catalog, Right, Rights, builtin};

use crate::roles::RBAC;

/// The tenant who will apply her part, and her cluster.
#[derive(Debug, Clone)]
pub struct Installer {
    /// The resources that the cluster serves.
    pub catalog: Catalog,
    /// Her rights in each namespace of the scope.
    pub rights: BTreeMap<String, Rights>,
    /// Her rights in the namespace where `grant` is to run.
    pub beside_grant: Rights,
    /// Whether all this is assumed rather than asked of a cluster.
    pub assumed: bool,
}

impl Installer {
    /// A holder of the built-in `admin` role in each of `scope`, on a cluster with no add-ons.
    pub fn assumed(scope: &[String]) -> Self {
        let admin = builtin::cluster_role("admin")
            .unwrap_or_default()
            .union(&builtin::everyone());
        let rights = scope
            .iter()
            .map(|namespace| (namespace.clone(), admin.clone()))
            .collect();
        Self {
            catalog: Catalog::builtin(),
            rights,
            beside_grant: Rights::default(),
            assumed: true,
        }
    }

    /// Whether she holds all of `rights` in `namespace`, and so may grant them there.
    pub(super) fn holds(&self, namespace: &str, rights: &Rights) -> bool {
        self.rights
            .get(namespace)
            .is_some_and(|held| held.covers_all(rights))
    }

    /// Whether `kubectl apply` works for her on a resource in `namespace`.
    pub(super) fn may_apply(&self, namespace: &str, group: &str, resource: &str) -> bool {
        let needed = ["get", "create", "patch"].map(|verb| Right::new(verb, group, resource));
        self.holds(namespace, &needed.into_iter().collect())
    }

    pub(super) fn may_write_rbac(&self, namespace: &str) -> bool {
        ["roles", "rolebindings"]
            .iter()
            .all(|resource| self.may_apply(namespace, RBAC, resource))
    }

    /// What she holds in every namespace where she may write RBAC.
    pub(super) fn grantable(&self) -> Rights {
        let usable = self
            .rights
            .iter()
            .filter(|(namespace, _)| self.may_write_rbac(namespace));
        usable
            .map(|(_, rights)| rights.clone())
            .reduce(|all, rights| all.intersect(&rights))
            .unwrap_or_default()
    }
}

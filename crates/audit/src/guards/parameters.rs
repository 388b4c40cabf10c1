//! Whether what a guard lets through is harmless. Each refusal is a clause that follows "because".

use std::collections::BTreeSet;

use corral_api::{GroupResource, SHARED};
use corral_guard::{Holders, Limit, QUOTAS};
use corral_manifest::{Access, RoleRef};
use corral_rbac::{
    Reach, Right, Rights,
    risk::{self, Where},
};

use super::{Stated, scope, scope::Served};
use crate::context::Context;

pub(super) fn check(context: &Context, stated: &Stated, served: &Served) -> Result<(), String> {
    let (access, install, limit) = (context.access, &stated.guard.install, &stated.guard.limit);
    let home = stated.account.as_account().map(|(namespace, _)| namespace);
    if home != Some(install) || install == SHARED {
        return Err(format!(
            "it gives the account the objects of the install {install:?}"
        ));
    }
    let stays_in_scope = || {
        let reached = scope::of(limit).ok_or("it does not keep webhooks to named namespaces")?;
        reached.iter().try_for_each(|name| served.require(name))
    };
    match limit {
        Limit::Webhooks(webhooks) => {
            stays_in_scope()?;
            are_namespaced(access, &webhooks.namespaced)
        }
        Limit::Definitions { names } => are_defined(context, names),
        Limit::ApiServices { .. } => Ok(()),
        Limit::OwnObjects { defined, .. } => {
            // A label does not make a Node, a volume or a binding harmless.
            let is_built_in = |one: &GroupResource| {
                access.catalog.is_builtin_group(&one.group) || one.to_string().contains(['*', '/'])
            };
            match limit.resources().into_iter().find(is_built_in) {
                Some(one) => Err(format!("it takes {one} for a custom resource")),
                None => are_defined(context, defined),
            }
        }
        Limit::ClusterRoles { roles, .. } => {
            stays_in_scope()?;
            refuse(
                roles,
                |name| !only_reads(access, name),
                |name| {
                    format!(
                        "it lets the account bind {name}, which may do more than read cluster-scoped objects"
                    )
                },
            )
        }
        Limit::Namespaces { domains, holders } => {
            spares_nothing(holders)?;
            refuse(domains, is_reserved, |domain| {
                format!("it lets the account change a Namespace's keys under {domain:?}")
            })
        }
        Limit::AdminObjects { holders, .. } => spares_nothing(holders),
    }
}

fn refuse(
    all: &BTreeSet<String>,
    is_harmful: impl Fn(&str) -> bool,
    clause: impl Fn(&str) -> String,
) -> Result<(), String> {
    let harmful = all.iter().find(|one| is_harmful(one));
    harmful.map_or(Ok(()), |one| Err(clause(one)))
}

/// No `namespaceSelector` keeps a cluster-scoped object from a webhook, except a Namespace.
fn are_namespaced(access: &Access, resources: &BTreeSet<String>) -> Result<(), String> {
    let mut catalog = access.catalog.clone();
    catalog.add_common(|_| true);
    let may_be_shared = |text: &str| {
        let (group, resource) = text.split_once('/').unwrap_or(("*", "*"));
        let reach = catalog.reach(&Right::new("*", group, resource));
        text != "/namespaces" && !matches!(reach, Reach::Namespaced | Reach::Nonexistent)
    };
    refuse(resources, may_be_shared, |text| {
        format!("it lets webhooks match {text}, which is not known to be namespaced")
    })
}

/// A cluster does not record which install brought a CRD, so only files can be checked.
fn are_defined(context: &Context, names: &BTreeSet<String>) -> Result<(), String> {
    let crds = context.access.objects.iter().filter(|one| one.is_crd());
    let own = BTreeSet::from_iter(crds.map(|crd| crd.name()));
    let is_foreign = |name: &str| !context.is_live() && !own.contains(name);
    refuse(names, is_foreign, |name| {
        format!("it takes {name} for the install's own, and that CRD is not in the input")
    })
}

fn only_reads(access: &Access, name: &str) -> bool {
    let role = RoleRef::cluster(name);
    let is_shared_read = |one: &Right| one.is_read() && access.catalog.reach(one) == Reach::Cluster;
    let is_harmless = |rights: Rights| {
        rights.iter().all(is_shared_read)
            && risk::assess(&rights, Where::Cluster, &access.catalog).is_empty()
    };
    !access.roles.is_aggregated(&role) && access.roles.rights(&role).is_some_and(is_harmless)
}

/// A domain with no dot is either a parent of the reserved ones, or that of our own labels.
fn is_reserved(domain: &str) -> bool {
    !domain.contains('.') || corral_guard::is_reserved_domain(domain)
}

/// The account can hand a spared write to any other subject. Those on quotas are in no finding.
fn spares_nothing(holders: &Holders) -> Result<(), String> {
    let matters = |write: &str| !QUOTAS.contains(&write.split(' ').next().unwrap_or_default());
    refuse(&holders.spared, matters, |write| {
        format!("it spares other holders the write {write:?}")
    })
}

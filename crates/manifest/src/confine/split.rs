//! One subject's cluster-wide rights, divided into those to bind in each namespace of the scope,
//! those that stay cluster-wide, and those that go. Each right ends up in one of the three.

use std::collections::BTreeMap;

use corral_api::{ClusterMode, GroupResource};
use corral_rbac::{Reach, Right, Rights, builtin};

use super::plan::{CRDS, Plan};
use crate::report::Dropped;

const WRITES: [&str; 5] = ["create", "update", "patch", "delete", "deletecollection"];

#[derive(Default)]
pub(super) struct Split {
    pub(super) scoped: Rights,
    pub(super) cluster: Rights,
    pub(super) dropped: BTreeMap<Dropped, Rights>,
}

/// The resource that a right is on. A URL has the empty name.
pub(super) fn resource_of(right: &Right) -> GroupResource {
    GroupResource::new(
        right.group().unwrap_or_default(),
        right.base_resource().unwrap_or_default(),
    )
}

pub(super) fn namespaces() -> GroupResource {
    GroupResource::new("", "namespaces")
}

/// The reads that a right allows, its wildcard verb spelled out.
pub(super) fn reads(right: &Right) -> impl Iterator<Item = Right> {
    with_verbs(right, &["get", "list", "watch"])
}

fn with_verbs(right: &Right, verbs: &[&str]) -> impl Iterator<Item = Right> {
    let allowed = verbs
        .iter()
        .filter(|verb| right.verb == "*" || right.verb == **verb);
    allowed.map(|verb| Right {
        verb: (*verb).into(),
        ..right.clone()
    })
}

impl Split {
    pub(super) fn of(plan: &Plan, rights: &Rights) -> Self {
        let mut split = Self::default();
        let mut wildcards = Rights::default();
        for right in &rights.subtract(&builtin::everyone()) {
            match plan.catalog.reach(right) {
                Reach::Nonexistent => split.drop_right(right, Dropped::Nonexistent),
                Reach::Cluster => split.cluster_scoped(plan, right, rights),
                Reach::Url
                    if *right == Right::url("*", "*")
                        && !plan.options.is_partial()
                        && !plan.options.no_cluster_objects =>
                {
                    split.cluster.insert(Right::url("get", "*"));
                    split.drop_right(right, Dropped::UrlWrites);
                }
                Reach::Unknown if is_own_check(plan, right) => split.cluster.insert(right.clone()),
                Reach::Wildcard if can_match_confined(plan, right) => {
                    wildcards.insert(right.clone())
                }
                Reach::Namespaced | Reach::Unknown
                    if plan.options.confines(&resource_of(right)) =>
                {
                    split.scoped.insert(right.clone())
                }
                _ => split.cluster.insert(right.clone()),
            }
        }
        let matched = plan.catalog.split(&plan.catalog.expand(&wildcards));
        for right in &matched.cluster {
            split.under_wildcard(plan, right, &matched.cluster);
        }
        split.cluster.extend(
            matched
                .namespaced
                .filter(|right| plan.options.skips(&resource_of(right))),
        );
        split.scoped.extend(wildcards);
        for dropped in split.dropped.values_mut() {
            *dropped = dropped.subtract(&split.cluster);
        }
        split
    }

    fn drop_right(&mut self, right: &Right, why: Dropped) {
        self.dropped.entry(why).or_default().insert(right.clone());
    }

    /// A cluster-scoped right that only a wildcard gave stays only where a flag asks for it.
    /// A subresource is listed as dropped unless the same right on its parent, in `all`, says so.
    fn under_wildcard(&mut self, plan: &Plan, right: &Right, all: &Rights) {
        let resource = resource_of(right);
        if plan.options.keeps(&resource) {
            self.apply_mode(plan, right);
            if let ("*", None) = (right.verb.as_str(), right.subresource()) {
                let finalizers = Right::new(
                    "update",
                    &resource.group,
                    &format!("{}/finalizers", resource.resource),
                );
                self.cluster
                    .extend(right.name().is_none().then_some(finalizers));
            }
        } else if right.subresource().is_some() {
            let parent = Right::new(&right.verb, &resource.group, &resource.resource);
            if !all.covers(&parent) || plan.catalog.lacks_verb(&parent) {
                self.drop_right(right, Dropped::Wildcard);
            }
        } else if !plan.catalog.lacks_verb(right) {
            self.drop_right(right, Dropped::Wildcard);
            if plan.options.mode(&resource).is_some() {
                reads(right).for_each(|read| self.apply_mode(plan, &read));
            }
        }
    }

    fn cluster_scoped(&mut self, plan: &Plan, right: &Right, all: &Rights) {
        let (options, resource) = (plan.options, resource_of(right));
        let moded = options.mode(&resource).is_some() && reads(right).next().is_some();
        let left_alone = options.is_partial() && !options.confines(&resource);
        if moded || left_alone || options.keeps(&resource) || right.name().is_some() {
            return self.apply_mode(plan, right);
        }
        if resource == namespaces() && !matches!(right.verb.as_str(), "create" | "deletecollection")
        {
            // The server authorizes a request for a Namespace inside that namespace.
            self.scoped.insert(right.clone());
            return self.drop_right(right, Dropped::OtherNamespaces);
        }
        match plan
            .own_names
            .get(&resource)
            .filter(|_| works_by_name(right, &resource, all))
        {
            Some(names) => {
                self.cluster
                    .extend(names.iter().map(|name| right.clone().named(name)));
                self.drop_right(right, Dropped::OthersObjects);
            }
            None => self.cluster.insert(right.clone()),
        }
    }

    /// Keeps a right cluster-wide, less the reads that a `--cluster-resource` mode stands in for.
    fn apply_mode(&mut self, plan: &Plan, right: &Right) {
        let mode = plan
            .options
            .mode(&resource_of(right))
            .filter(|_| right.subresource().is_none() && reads(right).next().is_some());
        let why = match mode {
            None | Some(ClusterMode::Pass) => return self.cluster.insert(right.clone()),
            Some(ClusterMode::Derive) => Dropped::Derived,
            Some(ClusterMode::Empty) => Dropped::Empty,
            Some(ClusterMode::Names(names)) => {
                for name in names
                    .iter()
                    .filter(|name| right.name().is_none_or(|own| own == *name))
                {
                    self.cluster
                        .extend(reads(right).map(|read| read.named(name)));
                }
                Dropped::OtherNames
            }
        };
        self.cluster.extend(with_verbs(right, &WRITES));
        reads(right).for_each(|read| self.drop_right(&read, why));
    }
}

/// Whether a right is one that the install made up for its own access reviews: a verb that no
/// request has, on a name in its own group that no CRD defines. Those reviews name no namespace.
fn is_own_check(plan: &Plan, right: &Right) -> bool {
    reads(right)
        .chain(with_verbs(right, &WRITES))
        .next()
        .is_none()
        && plan
            .custom_resources()
            .any(|own| right.group() == Some(&own.group))
}

/// Whether a right on CRDs, webhooks or API services is as good on the install's own alone. It is
/// not for a program that makes more of them, nor for reads by one that lists them all.
fn works_by_name(right: &Right, resource: &GroupResource, all: &Rights) -> bool {
    let may = |verb| all.covers(&Right::new(verb, &resource.group, &resource.resource));
    matches!(
        resource.group.as_str(),
        CRDS | "admissionregistration.k8s.io" | "apiregistration.k8s.io"
    ) && !may("create")
        && match right.verb.as_str() {
            "update" | "patch" | "delete" => true,
            "get" => !may("list"),
            _ => false,
        }
}

/// Whether a wildcard can reach a resource that is to be confined. A pattern with no group is
/// looked up, or `secrets` would confine every `example.com/*`.
fn can_match_confined(plan: &Plan, wildcard: &Right) -> bool {
    let (options, own) = (plan.options, resource_of(wildcard));
    let known = || {
        let expanded = plan
            .catalog
            .expand(&[wildcard.clone()].into_iter().collect());
        expanded
            .iter()
            .any(|right| options.confines(&resource_of(right)))
    };
    let overlaps = |pattern: &corral_api::ResourcePattern| {
        let group = own.group == "*"
            || pattern.matches_group(&own.group)
                && (pattern.group() != "*" || pattern.resource() == "*");
        let resource = own.resource == "*"
            || pattern.matches(&GroupResource::new(pattern.group(), &own.resource));
        group && resource
    };
    !options.skips(&own)
        && (options.resources.is_empty() || options.resources.iter().any(overlaps) || known())
}

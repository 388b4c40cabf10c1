//! What is done with a request. Only cluster-wide reads and self reviews are ever more than
//! forwarded: a write, or a read inside one namespace, always goes upstream as it is.

use corral_api::{ClusterMode, GroupResource, Request, Target, Verb};

use crate::Policy;

/// How a request is served.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Plan<'a> {
    /// Upstream answers.
    Forward,
    /// A cluster-wide list or watch, served from its [`View`] if it has one.
    Collection(&'a Target),
    /// A GET of one derived CustomResourceDefinition.
    DerivedObject,
    /// A SelfSubjectAccessReview, whose answer must agree with what we serve.
    AccessReview,
    /// A SelfSubjectRulesReview, likewise.
    RulesReview,
}

/// Plans `request`.
pub fn route<'a>(request: &'a Request, policy: &Policy) -> Plan<'a> {
    let Some(target) = &request.target else {
        return Plan::Forward;
    };
    let GroupResource { group, resource } = &target.resource;
    if target.namespace.is_some() || target.subresource.is_some() {
        return Plan::Forward;
    }
    match (request.verb, group.as_str(), resource.as_str()) {
        (Verb::List | Verb::Watch, ..) if target.name.is_none() => Plan::Collection(target),
        (Verb::Get, ..) if View::of(&target.resource, false, policy) == Some(View::Derived) => {
            Plan::DerivedObject
        }
        (Verb::Create, "authorization.k8s.io", "selfsubjectaccessreviews") => Plan::AccessReview,
        (Verb::Create, "authorization.k8s.io", "selfsubjectrulesreviews") => Plan::RulesReview,
        _ => Plan::Forward,
    }
}

/// What a cluster-wide read of one resource shows.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum View {
    /// The objects in the scope's namespaces.
    Namespaced,
    /// The scope's own Namespace objects.
    Namespaces,
    /// The cluster-scoped objects with these names.
    Names(Vec<String>),
    /// The cluster-scoped objects that a gateway shares.
    Shared,
    /// Nothing.
    Empty,
    /// CustomResourceDefinitions rebuilt from discovery.
    Derived,
}

impl View {
    /// The view of `resource`, or `None` if its reads pass through for RBAC to answer.
    pub fn of(resource: &GroupResource, namespaced: bool, policy: &Policy) -> Option<Self> {
        if namespaced {
            return policy.merges(resource).then_some(Self::Namespaced);
        }
        match policy.cluster_mode(resource) {
            None if resource.is_namespaces() && !policy.skips_resource(resource) => {
                Some(Self::Namespaces)
            }
            None | Some(ClusterMode::Pass) => None,
            Some(ClusterMode::Names(names)) => Some(Self::Names(names.clone())),
            Some(ClusterMode::Empty) => Some(Self::Empty),
            Some(ClusterMode::Derive) => resource.is_crds().then_some(Self::Derived),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy() -> Policy {
        Policy {
            skip_resources: vec!["secrets".parse().unwrap()],
            cluster_resources: ["crds=derive", "nodes=empty"]
                .map(|rule| rule.parse().unwrap())
                .into(),
            ..Policy::default()
        }
    }

    #[test]
    fn writes_and_namespaced_reads_are_never_merged() {
        for (method, path) in [
            ("DELETE", "/api/v1/pods"),
            ("POST", "/api/v1/nodes"),
            ("GET", "/api/v1/namespaces/a/pods"),
            ("GET", "/api/v1/namespaces/a"),
            ("GET", "/api/v1/nodes/n"),
            ("GET", "/api/v1/watch/nodes/n"),
            (
                "PUT",
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/x",
            ),
        ] {
            assert_eq!(
                route(&Request::parse(method, path, ""), &policy()),
                Plan::Forward,
                "{method} {path}"
            );
        }
    }

    #[test]
    fn the_policy_chooses_each_resources_view() {
        for (resource, namespaced, view) in [
            ("pods", true, Some(View::Namespaced)),
            ("secrets", true, None),
            ("namespaces", false, Some(View::Namespaces)),
            ("nodes", false, Some(View::Empty)),
            ("persistentvolumes", false, None),
        ] {
            assert_eq!(
                View::of(&GroupResource::new("", resource), namespaced, &policy()),
                view,
                "{resource}"
            );
        }
    }
}

//! What is done with a request. Only cluster-wide reads and self reviews are ever more than
//! forwarded: a write, or a read inside one namespace, always goes upstream as it is.

use corral_api::{ClusterMode, GroupResource, Request, Target, Verb};

use crate::Policy;

/// How a request is served.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route<'a> {
    /// Upstream answers.
    Forward,
    /// A cluster-wide list or watch, served from its [`View`].
    Collection(&'a Target),
    /// A GET of one CustomResourceDefinition, which may be [derived](View::Derived).
    Definition(&'a Target),
    /// A SelfSubjectAccessReview, whose answer must agree with what we serve.
    AccessReview,
    /// A SelfSubjectRulesReview, likewise.
    RulesReview,
}

/// How `request` is served.
pub fn route(request: &Request) -> Route<'_> {
    let Some(target) = &request.target else {
        return Route::Forward;
    };
    let GroupResource { group, resource } = &target.resource;
    if target.namespace.is_some() || target.subresource.is_some() {
        return Route::Forward;
    }
    match (request.verb, group.as_str(), resource.as_str()) {
        (Verb::List | Verb::Watch, ..) if target.name.is_none() => Route::Collection(target),
        (Verb::Get, ..) if target.resource.is_crds() => Route::Definition(target),
        (Verb::Create, "authorization.k8s.io", "selfsubjectaccessreviews") => Route::AccessReview,
        (Verb::Create, "authorization.k8s.io", "selfsubjectrulesreviews") => Route::RulesReview,
        _ => Route::Forward,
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
    /// The cluster-scoped objects that are labelled as the install's, or as shared.
    Own,
    /// The cluster-scoped objects that are read for the caller with another account.
    Shared,
    /// Nothing.
    Empty,
    /// CustomResourceDefinitions rebuilt from discovery.
    Derived,
    /// Whatever the server answers. Only the versions that a client resumes from are checked.
    PassThrough,
}

impl View {
    /// The view that `policy` gives of `resource`.
    ///
    /// ```
    /// use corral_api::GroupResource;
    /// use corral_scope::{Policy, View};
    ///
    /// let view = |name, namespaced| View::of(&GroupResource::new("", name), namespaced, &Policy::default());
    /// assert_eq!(view("pods", true), View::Namespaced);
    /// assert_eq!(view("nodes", false), View::PassThrough);
    /// ```
    pub fn of(resource: &GroupResource, namespaced: bool, policy: &Policy) -> Self {
        match policy.cluster_mode(resource) {
            _ if namespaced && policy.merges(resource) => Self::Namespaced,
            _ if namespaced => Self::PassThrough,
            None if resource.is_namespaces() && !policy.skips_resource(resource) => {
                Self::Namespaces
            }
            Some(ClusterMode::Names(names)) => Self::Names(names.clone()),
            Some(ClusterMode::Own) => Self::Own,
            Some(ClusterMode::Empty) => Self::Empty,
            Some(ClusterMode::Derive) if resource.is_crds() => Self::Derived,
            None | Some(ClusterMode::Pass | ClusterMode::Derive) => Self::PassThrough,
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
                route(&Request::parse(method, path, "")),
                Route::Forward,
                "{method} {path}"
            );
        }
    }

    #[test]
    fn the_policy_chooses_each_resources_view() {
        for (resource, namespaced, view) in [
            ("pods", true, View::Namespaced),
            ("secrets", true, View::PassThrough),
            ("namespaces", false, View::Namespaces),
            ("nodes", false, View::Empty),
            ("persistentvolumes", false, View::PassThrough),
        ] {
            assert_eq!(
                View::of(&GroupResource::new("", resource), namespaced, &policy()),
                view,
                "{resource}"
            );
        }
    }
}

//! What the server says of a request that it has no handler for.
//!
//! It authorizes a request before it looks for a handler, so only a caller with the cluster-wide right
//! gets its 404 or 405. Programs that probe for optional kinds tolerate those, and not a 403. Discovery
//! is open to every user, so an answer that is drawn from it gives nothing away.

use corral_api::{ApiResource, Request, Status, Target, Verb};

/// The target of `request`, if its path names no namespace and discovery can say whether it is served.
pub fn cluster_wide_target(request: &Request) -> Option<&Target> {
    let target = request.target.as_ref()?;
    // An aggregated API may serve subresources that it does not list, as custom metrics do.
    (target.namespace.is_none() && target.subresource.is_none() && request.verb != Verb::Other)
        .then_some(target)
}

/// The failure that `request` meets whatever its caller's rights, if there is one. `resource` is what
/// discovery says of its [target](cluster_wide_target), and is `None` for a kind that is not installed.
///
/// ```
/// use corral_api::{ApiResource, Request};
/// use corral_scope::unserved;
///
/// let watch = Request::parse("GET", "/api/v1/componentstatuses", "watch=true");
/// let resource = ApiResource { verbs: vec!["get".into(), "list".into()], ..ApiResource::default() };
/// assert_eq!(unserved(&watch, Some(&resource)).map(|status| status.code), Some(405));
/// assert_eq!(unserved(&watch, None).map(|status| status.code), Some(404));
/// ```
pub fn unserved(request: &Request, resource: Option<&ApiResource>) -> Option<Status> {
    // These are the server's own words, which some programs look for.
    let no_path = || Status::new(404, "the server could not find the requested resource");
    let target = cluster_wide_target(request)?;
    let Some(resource) = resource else {
        return Some(no_path());
    };
    let is_watch_path = request.verb == Verb::Watch
        && (target.name.is_some() || request.query.flag("watch") != Some(true));
    let verbs_at_path: &[&str] = match (resource.namespaced, &target.name) {
        (true, Some(_)) => &[],
        _ if is_watch_path => &["watch"],
        (true, None) => &["list", "watch"],
        (false, None) => &["list", "watch", "create", "deletecollection"],
        (false, Some(_)) => &["get", "update", "patch", "delete"],
    };
    let served = Vec::from_iter(verbs_at_path.iter().filter(|verb| resource.supports(verb)));
    if resource.verbs.is_empty() || served.contains(&&request.verb.as_str()) {
        None
    } else if served.is_empty() || (resource.namespaced && resource.is_custom()) {
        Some(no_path())
    } else {
        let cause = "the server does not allow this method on the requested resource";
        Some(Status::new(405, cause))
    }
}

//! What to do about a refusal: the flag or the rule. Each remedy is logged once.

use std::collections::HashSet;

use corral_api::{GroupResource, ResourceAttributes, Status, Target, Verb};
use corral_scope::Policy;
use corral_upstream::Client;
use http::HeaderValue;
use parking_lot::Mutex;

use super::{Views, layout::Split};

/// Callers choose what they ask for, so what we remember of it is bounded.
const REMEMBERED: usize = 1024;

/// The remedies that have been logged.
#[derive(Default)]
pub(super) struct Logged(Mutex<HashSet<String>>);

impl Logged {
    pub(super) fn once(&self, remedy: &str) {
        let mut logged = self.0.lock();
        if logged.len() < REMEMBERED && logged.insert(remedy.to_owned()) {
            tracing::warn!("{remedy}");
        }
    }
}

impl Views {
    /// The remedy for a forwarded request that got 403, logged once. A cluster-wide read also gets
    /// it as a `Warning`, since the caller may have expected a view.
    pub(crate) async fn explain_refusal(
        &self,
        client: &Client,
        verb: Verb,
        target: &Target,
    ) -> Option<HeaderValue> {
        // Admission refuses writes with 403 too, and no rule would help there.
        let action = ResourceAttributes {
            namespace: target.namespace.clone().unwrap_or_default(),
            name: target.name.clone().unwrap_or_default(),
            subresource: target.subresource.clone().unwrap_or_default(),
            ..ResourceAttributes::new(verb, &target.resource)
        };
        if client.can_i(&action).await.ok()? {
            return None;
        }
        let place = match &target.namespace {
            Some(namespace) => Place::Namespace(namespace),
            None if self
                .catalog
                .resource(client, target)
                .await
                .ok()??
                .namespaced =>
            {
                Place::AllNamespaces
            }
            None => Place::Cluster,
        };
        let text = forwarded(
            verb,
            &target.resource,
            target.subresource.as_deref(),
            place,
            self.scope().policy(),
        );
        self.remedies.once(&text);
        (target.namespace.is_none() && matches!(verb, Verb::List | Verb::Watch))
            .then(|| warning(&text))
    }
}

/// A `Warning` header, which kubectl prints and client-go logs.
pub(super) fn warning(text: &str) -> HeaderValue {
    let plain = |c: char| {
        if c.is_ascii_graphic() && !"\"\\".contains(c) {
            c
        } else {
            ' '
        }
    };
    let text: String = text.chars().map(plain).collect();
    HeaderValue::try_from(format!("299 - \"kube-corral: {text}\""))
        .expect("only visible ASCII is left")
}

pub(super) fn required_part(split: Split, policy: &Policy, part: &str, refusal: &Status) -> Status {
    let cure = match split {
        Split::ByName => format!(
            "grant this on {part} with a ClusterRole, or take that name out of --cluster-resource"
        ),
        _ if policy.home.as_deref() == Some(part) => {
            format!("grant this in {part}, and in each other namespace of the scope")
        }
        _ => format!("grant this in {part}, or take {part} out of the scope"),
    };
    Status::new(
        403,
        format!("{refusal}; kube-corral runs with --on-forbidden fail: {cure}"),
    )
}

pub(super) fn every_part(refusal: &Status) -> Status {
    Status::new(
        403,
        format!(
            "{refusal}, nor anywhere else in kube-corral's scope; `kube-corral doctor` prints the rule that is missing"
        ),
    )
}

pub(super) fn skipped_part(resource: &GroupResource, part: &str) -> String {
    format!(
        "{resource} is forbidden for {part}, so it is left out; grant list and watch there, or run `kube-corral doctor` for the YAML"
    )
}

/// For a request that went upstream as it was, and got 403.
fn forwarded(
    verb: Verb,
    resource: &GroupResource,
    subresource: Option<&str>,
    place: Place,
    policy: &Policy,
) -> String {
    let GroupResource {
        group,
        resource: name,
    } = resource;
    let name = subresource.map_or_else(|| name.clone(), |sub| format!("{name}/{sub}"));
    let (reads, verb) = (matches!(verb, Verb::List | Verb::Watch), verb.as_str());
    let rule = format!("{{apiGroups: ['{group}'], resources: [{name}], verbs: [{verb}]}}");
    let cure = match place {
        Place::Namespace(namespace) => format!("a Role in {namespace} needs the rule {rule}"),
        Place::AllNamespaces if reads && !policy.merges(resource) => {
            format!(
                "it has no merged view; add it to --resources or take it out of --skip-resources, or a ClusterRole needs the rule {rule}"
            )
        }
        Place::Cluster if resource.is_crds() && (reads || verb == "get") => {
            format!(
                "use --cluster-resource {}=derive, or a ClusterRole needs the rule {rule}",
                resource.resource
            )
        }
        Place::Cluster if reads => {
            format!(
                "it is cluster-scoped; use --cluster-resource {resource}=empty or =names:a,b, or a ClusterRole needs the rule {rule}"
            )
        }
        Place::Cluster | Place::AllNamespaces => format!("a ClusterRole needs the rule {rule}"),
    };
    format!("{verb} {resource} is forbidden: {cure}").replace(char::is_control, " ")
}

/// Where a refused request was aimed.
#[derive(Debug, Clone, Copy)]
enum Place<'a> {
    Namespace(&'a str),
    AllNamespaces,
    Cluster,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_another_namespace_may_be_taken_out_of_the_scope() {
        let policy = Policy {
            home: Some("ops".into()),
            ..Policy::default()
        };
        let said =
            |split, part| required_part(split, &policy, part, &Status::new(403, "no")).message;
        for split in [Split::ByNamespace, Split::NamespaceObjects] {
            assert!(said(split, "team").ends_with("take team out of the scope"));
            assert!(
                said(split, "ops").ends_with("in ops, and in each other namespace of the scope")
            );
        }
        assert!(said(Split::ByName, "ops").ends_with("out of --cluster-resource"));
    }

    #[test]
    fn a_callers_text_stays_inside_the_warning() {
        assert_eq!(warning("a\"\r\nb\\é"), "299 - \"kube-corral: a   b  \"");
    }
}

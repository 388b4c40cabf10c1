//! Which cluster-wide self reviews are answered by the caller's rights throughout its scope.
//!
//! Programs ask such a review before they start a controller, whose requests then name a namespace.
//! The answer may be yes only if the server authorizes those requests inside their namespace. A
//! RoleBinding with a wildcard also "allows" Nodes there, which no request can use.

use corral_api::{ApiResource, GroupResource, ResourceAttributes, STANDARD_VERBS};

use crate::View;

/// A cluster-wide review, as one question for each namespace of the scope.
#[derive(Debug, Clone)]
pub struct ScopeReview<'a> {
    asked: &'a ResourceAttributes,
    /// The view whose namespaces are asked about.
    pub view: View,
}

impl<'a> ScopeReview<'a> {
    /// `None` unless the scope's namespaces can answer `asked`. Lists and watches of a served resource
    /// are for its view to answer. `found` is what discovery says of the resource, and `view_if` gives
    /// its view if it is namespaced, or is not.
    pub fn of(
        asked: &'a ResourceAttributes,
        found: Option<&ApiResource>,
        view_if: impl Fn(bool) -> View,
    ) -> Option<Self> {
        let resource = GroupResource::new(&asked.group, &asked.resource);
        let (verb, subresource) = (asked.verb.as_str(), asked.subresource.as_str());
        let is_inside = match found {
            _ if !asked.namespace.is_empty() => false,
            Some(_) if matches!(verb, "list" | "watch") && subresource.is_empty() => false,
            // The server checks this one with no namespace.
            Some(_) if (asked.resource.as_str(), subresource) == ("resourceclaims", "binding") => {
                false
            }
            Some(found) if found.namespaced => true,
            Some(_) => {
                resource.is_namespaces()
                    && matches!(verb, "get" | "update" | "patch" | "delete")
                    && matches!(subresource, "" | "status" | "finalize")
            }
            // A request for a kind that is not installed gets 404, as it would with the right.
            // Other verbs are for names such as `users` and `signers`, which are in no namespace.
            None => {
                STANDARD_VERBS.contains(&verb)
                    && !asked.resource.is_empty()
                    && !asked.resource.contains(['*', '/'])
                    && !asked.group.contains('*')
            }
        };
        let view = view_if(found.is_none_or(|found| found.namespaced));
        (is_inside && matches!(view, View::Namespaced | View::Namespaces))
            .then_some(Self { asked, view })
    }

    /// The question for `namespace`, unless the review is about another Namespace.
    pub fn in_namespace(&self, namespace: &str) -> Option<ResourceAttributes> {
        let mut action = ResourceAttributes {
            namespace: namespace.into(),
            ..self.asked.clone()
        };
        if self.view == View::Namespaces {
            action.name = namespace.into();
        }
        (self.asked.name.is_empty() || action.name == self.asked.name).then_some(action)
    }
}

//! What a profile may know of the install, and the values into which that is written.

use std::collections::BTreeSet;

use corral_api::did_you_mean;

use crate::word::checked_text;

const NAMESPACE: &str = "${namespace}";
const SCOPE: &str = "${scope}";

/// The install to which a profile is applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placeholders {
    /// The namespace installed into.
    pub namespace: String,
    /// The namespaces that the scope names. The install's own need not be among them.
    pub named: BTreeSet<String>,
    /// Whether a glob, a skip list or a selector decides, so that no list of the scope stays true.
    pub open: bool,
}

impl Placeholders {
    /// For a scope of names alone.
    pub fn named<S: Into<String>>(namespace: &str, others: impl IntoIterator<Item = S>) -> Self {
        Self {
            namespace: namespace.into(),
            named: others.into_iter().map(Into::into).collect(),
            open: false,
        }
    }

    pub(crate) fn names(&self, namespace: &str) -> bool {
        namespace == self.namespace || self.named.contains(namespace)
    }

    pub(crate) fn is_one_namespace(&self) -> bool {
        !self.open && self.named.iter().all(|name| *name == self.namespace)
    }

    fn list(&self) -> Option<String> {
        let all = self.named.iter().chain([&self.namespace]);
        let all: BTreeSet<_> = all.map(String::as_str).collect();
        (!self.open).then(|| Vec::from_iter(all).join(","))
    }
}

checked_text!(
    /// A value in which `${namespace}` stands for the install's namespace, and `${scope}` for the
    /// scope's namespaces with commas between them. `$${` stands for `${`.
    Template,
    |text| {
        for part in text.split("$${") {
            for (start, _) in part.match_indices("${") {
                let found = part[start..].split_inclusive('}').next().unwrap_or_default();
                if ![NAMESPACE, SCOPE].contains(&found) {
                    let hint = did_you_mean(found, [NAMESPACE, SCOPE]);
                    return Err(format!("{found:?} is neither {NAMESPACE} nor {SCOPE}{hint}"));
                }
            }
        }
        Ok(text.into())
    }
);

impl Template {
    /// `None` if it needs a list of the scope, and there is none.
    pub(crate) fn fill(&self, install: &Placeholders) -> Option<String> {
        let fill = |part: &str| {
            let part = part.replace(NAMESPACE, &install.namespace);
            if !part.contains(SCOPE) {
                return Some(part);
            }
            Some(part.replace(SCOPE, &install.list()?))
        };
        let parts: Option<Vec<_>> = self.0.split("$${").map(fill).collect();
        Some(parts?.join("${"))
    }
}

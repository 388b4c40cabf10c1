//! The part of a scope that only the cluster can resolve. `grant`, the sidecar and the webhooks
//! each get it in their own terms from here, so they agree on it.

use std::collections::BTreeMap;

use corral_api::{LabelSelector, NamespacePattern};
use serde_json::{Value, json};

use super::{Error, Options, extensible::digest};

pub(super) const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// Every install's scope leaves out the namespaces that start so, or one tenant could take the
/// token of another's `grant`, or of the gateway.
const RESERVED: &str = "kube-corral";
const LONGEST_LABEL: usize = 63;

/// Namespaces that are chosen by glob or label, beside those of [`Options::scope`].
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// Globs; under a selector, names too.
    pub patterns: Vec<NamespacePattern>,
    /// Taken away from them.
    pub skip: Vec<NamespacePattern>,
    /// What their labels must satisfy.
    pub selector: Option<LabelSelector>,
    /// The existing namespace in which `grant` runs; by default one is made for the install.
    pub grant_namespace: Option<String>,
}

impl Selection {
    /// Where `grant` runs for the install in `home`.
    pub fn office(&self, home: &str) -> String {
        let made = || format!("{RESERVED}-{home}");
        match &self.grant_namespace {
            Some(given) => given.clone(),
            None if made().len() <= LONGEST_LABEL => made(),
            None => dns_label(&made()),
        }
    }

    pub(super) fn check(&self, options: &Options) -> Result<(), Error> {
        let office = self.office(&options.namespace);
        let named = self.patterns.iter().any(|one| one.name() == Some(&office));
        let fault = if options.no_cluster_objects {
            "only an admin can grant rights by glob or selector; drop --no-cluster-objects, or name the namespaces".into()
        } else if named || options.scope().contains(&office) {
            format!(
                "grant would run in {office}, where the tenant could take its token; choose an admin's namespace outside the scope with --grant-namespace"
            )
        } else {
            return Ok(());
        };
        Err(Error::Options(fault))
    }

    fn skips(&self) -> Vec<String> {
        let given = self.skip.iter().map(ToString::to_string);
        let ours = [format!("{RESERVED}*")].into_iter();
        given
            .chain(ours.chain(self.grant_namespace.clone()))
            .collect()
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.patterns.iter().map(ToString::to_string).collect()
    }

    /// The flags that narrow [`names`](Self::names).
    pub(super) fn narrowing_flags(&self) -> Vec<String> {
        let selector = self.selector.iter();
        [format!("--skip-namespaces={}", self.skips().join(","))]
            .into_iter()
            .chain(selector.map(|selector| format!("--namespace-selector={selector}")))
            .collect()
    }

    /// Whether it selects `namespace` while that has no labels of anybody's.
    pub(crate) fn covers(&self, namespace: &str) -> bool {
        let among = |all: &[NamespacePattern]| all.iter().any(|one| one.matches(namespace));
        let labels = BTreeMap::from([(NAME_LABEL.into(), namespace.into())]);
        among(&self.patterns)
            && !among(&self.skip)
            && self.selector.as_ref().is_none_or(|s| s.matches(&labels))
    }

    /// The selector, as the `matchExpressions` of a `namespaceSelector`.
    pub(super) fn expressions(&self) -> Result<Vec<Value>, Error> {
        let Some(selector) = &self.selector else {
            return Ok(Vec::new());
        };
        let all = selector.expressions().ok_or_else(|| {
            Error::Options(format!(
                "a namespaceSelector cannot compare numbers, so the install's admission checks cannot be kept to {selector}; use `in (…)`"
            ))
        })?;
        let expression = |(key, operator, values): (&str, &str, &[String])| match values {
            [] => json!({"key": key, "operator": operator}),
            _ => json!({"key": key, "operator": operator, "values": values}),
        };
        Ok(all.into_iter().map(expression).collect())
    }

    /// A webhook's match condition for the names, which no label selector can express. Like a
    /// `namespaceSelector`, it lets cluster-scoped objects through.
    pub(super) fn condition(&self, fixed: &[String]) -> Value {
        // A pattern holds only letters, digits, `-`, `*` and `?`.
        let any_of = |patterns: &[String]| {
            let regex = patterns.join("|").replace('?', ".").replace('*', ".*");
            format!("request.namespace.matches('^({regex})$')")
        };
        let expression = format!(
            "!has(request.namespace) || request.namespace == '' || {} || ({} && !{})",
            any_of(fixed),
            any_of(&self.names()),
            any_of(&self.skips())
        );
        json!({"name": "kube-corral/scope", "expression": expression})
    }

    /// It in words.
    pub(crate) fn describe(&self) -> String {
        let mut words = match self.names().join(" or ") {
            all if all == "*" => "every namespace".to_owned(),
            some => format!("every namespace named {some}"),
        };
        words.extend((self.selector.iter()).map(|selector| format!(" with the labels {selector}")));
        format!("{words}, except {}", self.skips().join(" and "))
    }
}

/// A DNS label that reads like `text`, and that no other text gives.
pub(crate) fn dns_label(text: &str) -> String {
    let plain = |c: char| match c.to_ascii_lowercase() {
        c if c.is_ascii_alphanumeric() => c,
        _ => '-',
    };
    let readable: String = text.chars().take(LONGEST_LABEL - 17).map(plain).collect();
    format!("{}-{:016x}", readable.trim_matches('-'), digest(text))
}

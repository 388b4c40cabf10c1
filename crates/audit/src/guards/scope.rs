//! The namespaces that a guard reaches, against those that its account is meant to serve.

use corral_api::{LabelRequirement, MatchCondition, NamespacePattern, Operator, WebhookLimits};
use corral_guard::{Limit, Scope, Selected};
use corral_manifest::Subject;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// An account's own namespace, and those that the user says it serves.
pub(super) struct Served<'a> {
    own: Option<&'a str>,
    others: &'a [NamespacePattern],
}

impl<'a> Served<'a> {
    pub(super) fn new(account: &'a Subject, others: &'a [NamespacePattern]) -> Self {
        let own = account.as_account().map(|(namespace, _)| namespace);
        Self { own, others }
    }

    /// Fails unless every namespace that the name or glob `wanted` matches is served.
    pub(super) fn require(&self, wanted: &str) -> Result<(), String> {
        let covers = |served: &NamespacePattern| {
            let text = served.to_string();
            // A `?` would match the `*` of a glob, which stands for more.
            text == wanted
                || served.matches(wanted) && !(text.contains('?') && wanted.contains('*'))
        };
        let is_served = self.own == Some(wanted) || self.others.iter().any(covers);
        match is_served && pattern(wanted).is_some() {
            true => Ok(()),
            false => Err(format!(
                "it reaches {wanted}, which the account is not meant to serve (see `audit --namespaces`)"
            )),
        }
    }
}

/// The names and globs of the namespaces that `limit` reaches, or `None` if nothing bounds them.
/// Labels bound nothing, because the objects do not say which namespaces have them.
pub(super) fn of(limit: &Limit) -> Option<Vec<String>> {
    match limit {
        Limit::Webhooks(webhooks) => of_webhooks(&webhooks.limits),
        Limit::ClusterRoles { scope, .. } => Some(globs(scope)),
        Limit::Namespaces { holders, .. } | Limit::AdminObjects { holders, .. } => {
            Some(globs(&holders.scope))
        }
        _ => Some(Vec::new()),
    }
}

/// Why a guard on rights inside a namespace does not limit those in `namespace`, or in all of them.
/// Outside its scope, the account could hand the right to somebody whom the guard does not match.
pub(super) fn misses(limit: &Limit, namespace: Option<&str>, served: &Served) -> Option<String> {
    let (Limit::Namespaces { holders, .. } | Limit::AdminObjects { holders, .. }) = limit else {
        return None;
    };
    match namespace {
        None => Some("the right is held on every Namespace".into()),
        Some(name) if holds(&holders.scope, name) => served.require(name).err(),
        Some(name) => Some(format!("its scope does not hold {name} by name or glob")),
    }
}

/// Whether `namespace` is in `scope`, whatever its labels.
pub(super) fn holds(scope: &Scope, namespace: &str) -> bool {
    let matches = |text: &String| pattern(text).map(|glob| glob.matches(namespace));
    let selects = |one: &Selected| {
        one.labels.is_empty()
            && one.patterns.iter().any(|glob| matches(glob) == Some(true))
            && one.skips.iter().all(|glob| matches(glob) == Some(false))
    };
    // In a policy these become a regular expression, in which other characters mean more.
    globs(scope).iter().all(|glob| pattern(glob).is_some())
        && (scope.names.iter().any(|name| name == namespace) || scope.selected.iter().any(selects))
}

fn pattern(text: &str) -> Option<NamespacePattern> {
    text.parse().ok().filter(|_| text == text.trim())
}

fn globs(scope: &Scope) -> Vec<String> {
    let patterns = scope.selected.iter().flat_map(|one| &one.patterns);
    scope.names.iter().chain(patterns).cloned().collect()
}

/// A webhook must meet every condition and any one selector.
fn of_webhooks(limits: &WebhookLimits) -> Option<Vec<String>> {
    let names = |selector: &Vec<LabelRequirement>| {
        let mut all = selector.iter();
        let named = all.find(|one| one.key == NAME_LABEL && one.operator == Operator::In)?;
        Some(named.values.clone())
    };
    let by_name: Option<Vec<_>> = limits.selectors.iter().map(names).collect();
    match by_name.filter(|all| !all.is_empty()) {
        Some(all) => Some(all.concat()),
        None => (limits.conditions.iter().find_map(admitted)).map(|scope| globs(&scope)),
    }
}

/// The scope that `condition` keeps a webhook to. The globs are read from its strings, and are
/// believed only if the very same expression is made from them again.
fn admitted(condition: &MatchCondition) -> Option<Scope> {
    let read = |regex: &str| {
        let all = regex.strip_prefix("^(")?.strip_suffix(")$")?;
        let all = all.replace(".*", "*").replace('.', "?");
        Some(Vec::from_iter(all.split_terminator('|').map(String::from)))
    };
    let mut strings = condition.expression.split('\'').filter_map(read);
    let (names, patterns, skips) = (strings.next()?, strings.next()?, strings.next()?);
    let labels = Vec::new();
    let selected = Some(Selected {
        patterns,
        skips,
        labels,
    });
    Some(Scope { names, selected })
        .filter(|scope| scope.condition().expression == condition.expression)
}

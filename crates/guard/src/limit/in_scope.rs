//! What a RoleBinding in the scope reaches, and only an admin should change: the Namespace itself,
//! its quotas and limits, and the objects by which OLM installs operators.
//!
//! An account can write a Role with its own rights and bind it to anyone. So these guards match every
//! holder in the scope, except those who cannot have their right from the account.

use std::collections::BTreeSet;

use corral_api::INSTALL_LABEL;
use serde::{Deserialize, Serialize};

use super::Checks;
use crate::Scope;
use crate::cel::{list, owner, text};

/// The resources by which an admin limits what a namespace may use.
pub const QUOTAS: [&str; 2] = ["limitranges", "resourcequotas"];
/// The API group of the Operator Lifecycle Manager.
pub const OLM_GROUP: &str = "operators.coreos.com";
/// The resources on which OLM acts with its own rights.
pub const OLM_RESOURCES: [&str; 5] = [
    "catalogsources",
    "clusterserviceversions",
    "installplans",
    "operatorgroups",
    "subscriptions",
];
/// A name that no Namespace can have, so a right on it allows no request. An account that holds one
/// cluster-wide has a Namespace guard of its own, and another install's guard leaves it to that.
pub const GUARDED_MARK: &str = "kube-corral:guarded";

/// Whether keys under `domain` belong to Kubernetes or OpenShift, which decide by them what is allowed.
pub fn is_reserved_domain(domain: &str) -> bool {
    let reserved = [".kubernetes.io", ".k8s.io", ".openshift.io"];
    reserved
        .iter()
        .any(|end| format!(".{domain}").ends_with(end))
}

/// Whom a guard applies to, beside its own account.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holders {
    /// Where they are guarded.
    pub scope: Scope,
    /// Writes that the tenant holds anyway, as `RESOURCE OPERATION`. Only the account's are guarded.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub spared: BTreeSet<String>,
}

impl Holders {
    /// `name` and `namespace` are CEL for the request's namespace, as a name and as an object. The
    /// server allows two authorizer checks in one expression, so each pair has its own variable.
    fn checks(&self, is_account: &str, name: &str, namespace: &str, marks: bool) -> Checks {
        let admits_name = self.scope.admits_name(name);
        let mut checks = Checks {
            condition: Some(format!("{is_account}\n|| {admits_name}")),
            has_exemptions: true,
            ..Checks::default()
        };
        let admits_labels = self.scope.admits_labels(name, namespace);
        let in_scope = admits_labels.map(|labels| format!("({admits_name})\n&& ({labels})"));
        checks.define("inScope", in_scope.unwrap_or(admits_name));
        let resource =
            "authorizer.group(request.resource.group).resource(request.resource.resource)";
        checks.define(
            "holdsItClusterWide",
            format!("{{'CREATE': ['create'], 'UPDATE': ['update', 'patch'], 'DELETE': ['delete', 'deletecollection']}}[request.operation]\n.exists(verb, {resource}\n  .subresource(request.?subResource.orValue('')).name(request.?name.orValue('')).check(verb).allowed())"),
        );
        // No guarded account holds `escalate` or `*`, so whoever does had the right from an admin.
        checks.define(
            "holdsEveryVerb",
            format!("{resource}.namespace({name}).check('escalate').allowed()"),
        );
        let mut exempt =
            "!variables.inScope || variables.holdsItClusterWide || variables.holdsEveryVerb"
                .to_owned();
        if marks {
            checks.define(
                "hasItsOwnGuard",
                format!("['update', 'patch'].exists(verb, {resource}\n  .name('{GUARDED_MARK}').check(verb).allowed())"),
            );
            exempt += "\n  || variables.hasItsOwnGuard";
        }
        if !self.spared.is_empty() {
            let write = "request.resource.resource + ' ' + request.operation";
            exempt += &format!("\n  || {write} in {}", list(&self.spared));
        }
        checks.define("exempt", format!("!({is_account})\n&& ({exempt})"));
        checks
    }
}

pub(super) fn namespaces(
    is_account: &str,
    holders: &Holders,
    domains: &BTreeSet<String>,
) -> Checks {
    let namespace = "(variables.old == null ? variables.new : variables.old)";
    let mut checks = holders.checks(is_account, "request.?name.orValue('')", namespace, true);
    checks.require(
        "variables.inScope && request.operation == 'UPDATE'\n&& variables.new.?spec == variables.old.?spec && variables.new.?status == variables.old.?status\n&& variables.new.metadata.?ownerReferences == variables.old.metadata.?ownerReferences",
        "a Namespace may not be deleted with its rights, nor its spec, status or owners changed",
    );
    let changed = |field: &str| {
        let [new, old] = ["new", "old"].map(|one| format!("variables.{one}.metadata.?{field}"));
        match field {
            "finalizers" => format!(
                "({new}.orValue([]) + {old}.orValue([])).filter(k, (k in {new}.orValue([])) != (k in {old}.orValue([])))"
            ),
            _ => format!(
                "({new}.orValue({{}}).map(k, k) + {old}.orValue({{}}).map(k, k)).filter(k, {new}[?k] != {old}[?k])"
            ),
        }
    };
    let keys = ["labels", "annotations", "finalizers"].map(changed);
    checks.define("changedKeys", keys.join("\n+ "));
    let is_own = |domain: &String| {
        let (prefix, suffix) = (format!("{domain}/"), format!(".{domain}"));
        format!(
            "k.startsWith({}) || k.contains('/') && k.split('/')[0].endsWith({})",
            text(&prefix),
            text(&suffix)
        )
    };
    let own = domains.iter().map(is_own);
    let mut is_own = (own.reduce(|a, b| format!("{a}\n|| {b}"))).unwrap_or_else(|| "false".into());
    if holders.scope.keys().next().is_some() {
        is_own = format!("!(k in {}) && ({is_own})", list(holders.scope.keys()));
    }
    let allowed = match Vec::from_iter(domains.iter().map(String::as_str)).join(", ") {
        none if none.is_empty() => "no label, annotation or finalizer".into(),
        domains => format!("only the labels, annotations and finalizers under {domains}"),
    };
    checks.require(
        format!("request.operation != 'UPDATE' || variables.changedKeys.all(k,\n{is_own})"),
        format!("its rights may change {allowed} on a Namespace. Other changes take a cluster-wide right"),
    );
    checks
}

pub(super) fn admin_objects(
    is_account: &str,
    holders: &Holders,
    quotas: bool,
    olm: bool,
) -> Checks {
    let mut checks = holders.checks(is_account, "request.namespace", "namespaceObject", false);
    if quotas {
        // Any install's label will do, so that two guards in one namespace allow each other's objects.
        checks.require(
            format!(
                "request.resource.group != ''\n|| [variables.old, variables.new].all(o, o == null || {} != '')",
                owner("o")
            ),
            format!("its rights reach only the quotas and LimitRanges that have the label {INSTALL_LABEL}. The others take a cluster-wide right"),
        );
    }
    if olm {
        checks.require(
            format!("request.resource.group != '{OLM_GROUP}'"),
            "its wildcard does not reach the objects by which OLM installs operators. They take a cluster-wide right",
        );
    }
    checks
}

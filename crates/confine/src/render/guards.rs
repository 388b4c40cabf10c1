//! The request's section on guards: what each lets its account write.

use corral_api::{INSTALL_LABEL, SHARED};
use corral_guard::{GUARDED_MARK, Limit};

use super::text::{alike, code, first_few};
use crate::report::Report;

pub(super) fn section(report: &Report) -> Vec<String> {
    if report.guards.is_empty() {
        return Vec::new();
    }
    let label = format!("`{INSTALL_LABEL}={}`", report.options.namespace);
    let each = (report.guards.iter()).map(|one| (&one.account, allows(&one.guard.limit, &label)));
    let rows = alike(report, each).into_iter();
    let rows = rows.map(|(who, allowed)| format!("\n- {} {allowed}", code([who])));
    let mut body = vec![format!(
        "A guard is a ValidatingAdmissionPolicy in `admin.yaml`. It refuses every write to its kinds but these. The rights below are unsafe without it.\n{}",
        String::from_iter(rows)
    )];
    let any = |test: fn(&Limit) -> bool| report.guards.iter().any(|one| test(&one.guard.limit));
    if any(|limit| matches!(limit, Limit::OwnObjects { .. })) {
        body.push(format!("To hand the install a cluster-scoped object, label it {label}. To let every install read one and none write it, label it `{INSTALL_LABEL}={SHARED}`. Of the kinds that it defines and writes, the install sees no others."));
    }
    if any(|limit| matches!(limit, Limit::Namespaces { .. } | Limit::AdminObjects { .. })) {
        body.push(format!("An account can hand on its rights inside a namespace, so the guards on Namespaces and quotas apply to everybody in the scope. They exempt whoever holds the right cluster-wide, or holds the verb `*` or `escalate` on that kind. Rights that were handed on outlive the guard, so check a namespace's Roles when it leaves the scope. A right on the Namespace `{GUARDED_MARK}` allows no request, and tells other installs' guards that an account has its own."));
    }
    body
}

/// What an account may do, as the rest of a sentence that starts with its name.
fn allows(limit: &Limit, label: &str) -> String {
    let few = |names: Vec<&String>| code([first_few(&Vec::from_iter(names.into_iter().cloned()))]);
    match limit {
        Limit::Webhooks(webhooks) => {
            let which = match webhooks.creates {
                true => format!("make and edit webhook configurations that have the label {label}"),
                false => "edit the install's webhook configurations, for example to set their CA".into(),
            };
            format!("may {which}. Each webhook must stay limited to the scope and to known kinds, and call the install's own Service.")
        }
        Limit::Definitions { .. } => "may set the conversion CA and the stored versions of the install's CRDs. It cannot install other CRDs or newer ones, so you apply those.".into(),
        Limit::ApiServices { .. } => "may set the CA of the install's APIServices.".into(),
        Limit::OwnObjects { defined, foreign } => {
            let all = few(defined.union(foreign).collect());
            let not_made = match foreign.is_empty() {
                true => String::new(),
                false => format!(" It cannot create {}.", few(foreign.iter().collect())),
            };
            format!("may write {all} that have the label {label}.{not_made}")
        }
        Limit::ClusterRoles { roles, .. } => {
            let bound = match roles.is_empty() {
                true => "It can bind no role cluster-wide".into(),
                false => format!("Cluster-wide it can bind only {}, to accounts of the scope", code(roles)),
            };
            format!("may write ClusterRoles that only read, and that have the label {label}. {bound}.")
        }
        Limit::Namespaces { domains, .. } if domains.is_empty() => "may change nothing on a Namespace, and cannot delete one.".into(),
        Limit::Namespaces { domains, .. } => format!("may set labels, annotations and finalizers under {} on the scope's Namespaces, and cannot delete one.", code(domains)),
        Limit::AdminObjects { quotas, olm, .. } => {
            let quotas = quotas.then_some("may write only the quotas and LimitRanges that an install made");
            let olm = olm.then_some("cannot write the objects by which OLM installs operators");
            Vec::from_iter(quotas.into_iter().chain(olm)).join(", and ") + "."
        }
    }
}

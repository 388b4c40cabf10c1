//! The sections of the request that say who gains rights that the admin might not expect to give.

use corral_manifest::Held;
use corral_rbac::Rights;

use super::text::{code, join, listed, reads_secrets, under};
use super::wording;
use crate::report::{Basis, Finding, Report, select};
use crate::{Selection, generate::grant_deployment};

pub(super) fn check_first(report: &Report) -> Vec<String> {
    let (mut body, options) = (Vec::new(), &report.options);
    let outsiders = String::from_iter(select!(report.findings, Finding::Outsider(who, held) =>
        format!("\n- {} {}.", code([who.to_string()]), extent(held))));
    if !outsiders.is_empty() {
        body.push(format!("**The install grants rights to subjects that are not its own accounts in the scope.** Check who can act as each of them.\n{outsiders}"));
    }
    body.extend(
        select!(report.findings, Finding::Gain(namespace, rights, unread) => {
            gain(namespace, rights, &join(unread))
        }),
    );
    if report.basis != Basis::Cluster && !options.cluster_wide && report.asked() > 0 {
        let scope = code(options.scope());
        body.push(format!("**Nobody has checked that the tenant administers {scope}.** If one of these is somebody else's, the tenant would gain there what \"Rights that you grant\" lists for the scope."));
    }
    if let Some(selection) = granted_selection(report) {
        let selected = code([wording::selection(&selection)]);
        body.push(format!("**The scope includes {selected}, whoever administers it.** There too, the tenant would gain what \"Rights that you grant\" lists for the scope."));
    }
    body
}

/// What the request says of a scope by glob or selector, and of the `grant` that maintains it.
pub(super) fn grant(report: &Report) -> Vec<String> {
    let Some(selection) = granted_selection(report) else {
        return Vec::new();
    };
    let joins = match &selection.selector {
        Some(selector) => format!("make a namespace match {}", code([selector.to_string()])),
        None => "create a namespace with a matching name".into(),
    };
    let (namespace, image) = (&selection.grant_namespace, code(&report.options.image));
    let selected = code([wording::selection(&selection)]);
    let rights = select!(report.findings, Finding::Grant(binding, rights) =>
        under(&grant_deployment(binding), rights));
    let purpose = format!(
        "RBAC has no globs or selectors, so `admin.yaml` runs `kube-corral grant` in `{namespace}`. It binds the install's roles in {selected}, and follows namespaces as they come, change and go. **The tenant gains the rights listed for the scope in all of them, even where the tenant holds no right today.** Whoever can {joins} adds it to the scope."
    );
    let danger = format!(
        "No tenant may have any right in `{namespace}`, so if it exists already, check who does. Also check the image, {image}. Each of these accounts can bind the install's role to anyone, in any namespace."
    );
    let removal = "Deleting `admin.yaml` also deletes the bindings that `grant` made.";
    vec![purpose, listed(&danger, rights.flatten()), removal.into()]
}

/// The selection, if `grant` has any binding to make in it.
fn granted_selection(report: &Report) -> Option<Selection> {
    select!(report.findings, Finding::Grant(..) => ()).next()?;
    report.options.selection()
}

fn gain(namespace: &str, rights: &Rights, unread: &str) -> String {
    let mut lines = under(&format!("in {namespace}"), rights);
    lines.extend((!unread.is_empty()).then(|| format!("all that these roles hold: {unread}")));
    let gain = match lines.is_empty() {
        true => "The install binds no right there that the tenant lacks.".into(),
        false => listed(
            "Through its accounts, the tenant would gain these rights:",
            lines,
        ),
    };
    format!("**The tenant does not administer `{namespace}`, which is in the scope.** {gain}")
}

/// Where `held` applies, and whether it reaches Secrets.
fn extent(held: &Held) -> String {
    let places = |test: fn(&Rights) -> bool| {
        let namespaces = held.namespaces.iter().filter(|(_, rights)| test(rights));
        let namespaces = code(namespaces.map(|(namespace, _)| namespace));
        let local = (!namespaces.is_empty()).then(|| format!("in {namespaces}"));
        let cluster = test(&held.cluster).then(|| "cluster-wide".to_owned());
        Vec::from_iter(local.into_iter().chain(cluster)).join(" and ")
    };
    let unread = code(held.unread.iter().map(|(_, role)| &role.name));
    let facts = [
        ("gets rights", places(|rights| !rights.is_empty())),
        ("**can read Secrets**", places(reads_secrets)),
        ("is bound to the unknown roles", unread),
    ];
    let stated = facts.iter().filter(|(_, detail)| !detail.is_empty());
    Vec::from_iter(stated.map(|(fact, detail)| format!("{fact} {detail}"))).join(". It ")
}

//! An audit and a comparison as JSON. Within one `version`, fields are only ever added.

use corral_manifest::{Held, text::printable};
use corral_rbac::{PolicyRule, Rights};
use serde_json::{Map, Value, json};

use crate::{
    Audit, Diff, Finding, Holder,
    diff::{Change, Side},
    holder::role_name,
    source::Source,
};

const VERSION: u32 = 1;

/// The audit: each holder's effective rights, and the findings.
pub fn json(audit: &Audit) -> String {
    let counts = audit
        .counts()
        .map(|(level, count)| (level.to_string(), count.into()));
    let mut summary: Map<_, _> = counts.collect();
    summary.insert(
        "ignored".into(),
        (audit.findings.len() - audit.open().count()).into(),
    );
    write(&json!({
        "version": VERSION,
        "namespace": audit.home,
        "summary": summary,
        "accounts": audit.holders.iter().map(account).collect::<Value>(),
        "findings": audit.findings.iter().map(finding).collect::<Value>(),
    }))
}

/// The comparison: what each holder gained and lost, place by place.
pub fn diff_json(diff: &Diff) -> String {
    let changes: Value = diff.changes.iter().map(change).collect();
    write(&json!({"version": VERSION, "grows": diff.grows(), "changes": changes}))
}

/// JSON lets some control characters stand for themselves, and a terminal would obey those.
pub(super) fn write(value: &Value) -> String {
    let mut out = String::new();
    for c in format!("{value:#}\n").chars() {
        if c < '\u{7f}' || printable(c.encode_utf8(&mut [0; 4])).starts_with(c) {
            out.push(c);
        } else {
            out += &format!("\\u{:04x}", u32::from(c));
        }
    }
    out
}

fn rules(rights: &Rights) -> Value {
    rights.to_rules().iter().map(PolicyRule::to_value).collect()
}

fn account((holder, held): (&Holder, &Held)) -> Value {
    let local = held.namespaces.iter();
    let local: Map<_, _> = local
        .map(|(name, rights)| (name.clone(), rules(rights)))
        .collect();
    let unread = held.unread.iter();
    let unread = unread.map(|(place, role)| json!({"namespace": place, "role": role_name(role)}));
    json!({
        "subject": holder.to_string(),
        "clusterWide": rules(&held.cluster),
        "namespaces": local,
        "unreadRoles": unread.collect::<Value>(),
    })
}

fn finding(found: &Finding) -> Value {
    let path = found.path.iter();
    let path = path.map(|step| json!({"how": step.how, "account": step.account.to_string(), "rules": rules(&step.rights)}));
    let namespaces = found.place.as_ref().map(|place| &place.namespaces);
    json!({
        "id": found.family.id,
        "severity": found.severity.to_string(),
        "subject": found.holder.as_ref().map(ToString::to_string),
        "clusterWide": namespaces.is_some_and(Vec::is_empty),
        "namespaces": namespaces.cloned().unwrap_or_default(),
        "message": found.message(),
        "why": found.family.why,
        "fix": found.family.fix,
        "rules": rules(&found.rights),
        "guards": found.guards,
        "path": path.collect::<Value>(),
        "details": found.details,
        "sources": found.sources.iter().map(source).collect::<Value>(),
        "ignored": found.ignored,
    })
}

fn source(source: &Source) -> Value {
    let position = source.position.as_ref();
    json!({
        "file": position.map(|at| &*at.file),
        "line": position.map(|at| at.line),
        "object": source.object,
        "field": source.field,
    })
}

fn change(change: &Change) -> Value {
    let side = |side: &Side| json!({"rules": rules(&side.rights), "unreadRoles": side.unread.iter().map(role_name).collect::<Value>(), "selectors": side.selectors, "guards": side.guards});
    let risks = change.risks.iter();
    let risks =
        risks.map(|one| json!({"id": one.found.risk.id, "severity": one.found.severity.to_string(), "guards": one.guards}));
    json!({
        "subject": change.holder.to_string(),
        "workload": change.workload,
        "namespace": change.place.namespaces.first(),
        "grows": change.grows,
        "gained": side(&change.gained),
        "lost": side(&change.lost),
        "risks": risks.collect::<Value>(),
        "sources": change.sources.iter().map(source).collect::<Value>(),
    })
}

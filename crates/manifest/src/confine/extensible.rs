//! The roles of `--aggregate`, and the parts that extend them. A role's label follows from its
//! name alone, so it is one install's and one account's, and `extend` needs no cluster.

use corral_api::NamespacePattern;
use corral_rbac::{Reach, Rights};
use serde_json::json;

use super::{Error, generate::Generator, plan::Plan};
use crate::{
    Object, RoleRef,
    report::{Caution, Reason},
};

const LABEL: &str = "kube-corral/aggregate-to";
pub(super) const AGGREGATE: &str = ":aggregate";
pub(super) const BASE: &str = ":base";

/// Asks for the aggregated role of the account whose objects are named `stem`, and for a base part
/// that holds `rights`. Returns the role to bind.
pub(super) fn ask(plan: &mut Plan, stem: &str, rights: &Rights) -> RoleRef {
    let generator = Generator(&plan.options.namespace);
    let role = RoleRef::cluster(&format!("{stem}{AGGREGATE}"));
    let mut aggregate = generator.role(&role, &Rights::default());
    aggregate.edit(|value| {
        // The controller manager owns `rules`; stating them would fight it at each apply.
        value.as_object_mut().map(|role| role.shift_remove("rules"));
        let selector = json!({"matchLabels": {LABEL: label(stem)}});
        value["aggregationRule"] = json!({"clusterRoleSelectors": [selector]});
    });
    plan.ask(aggregate, Reason::Extensible);
    let base = part(generator, stem, &format!("{stem}{BASE}"), rights);
    plan.ask(base, Reason::Extensible);
    plan.report.caution(Caution::Extensible, &role.name);
    let reach = |right| plan.catalog.reach(right);
    if rights.iter().any(|right| reach(right) == Reach::Wildcard) {
        plan.report.caution(Caution::WildcardBase, &role.name);
    }
    role
}

/// The ClusterRole that adds `rights` to `role`, which is an aggregated role made by `confine` or
/// its base. `name` tells it from the role's other extensions.
pub fn extension(role: &str, name: &str, rights: &Rights) -> Result<Object, Error> {
    let stem = role.strip_suffix(AGGREGATE).or(role.strip_suffix(BASE));
    let stem = stem.unwrap_or_default();
    let is_namespace = |text: &str| {
        let pattern = text.parse::<NamespacePattern>();
        pattern.is_ok_and(|pattern| pattern.name() == Some(text))
    };
    match stem.split(':').collect::<Vec<_>>()[..] {
        ["corral", namespace, account]
            if is_namespace(namespace) && !account.is_empty() && !account.contains(['/', '%']) =>
        {
            let name = format!("{stem}:extension:{}", name.replace(['/', '%'], "_"));
            Ok(part(Generator(namespace), stem, &name, rights))
        }
        _ => Err(Error::Options(format!(
            "{role:?} is not a role made by confine --aggregate; those are named corral:NAMESPACE:ACCOUNT{AGGREGATE}, and request.md lists them"
        ))),
    }
}

fn part(generator: Generator, stem: &str, name: &str, rights: &Rights) -> Object {
    let mut part = generator.role(&RoleRef::cluster(name), rights);
    part.edit(|value| value["metadata"]["labels"][LABEL] = label(stem).into());
    part
}

/// A label value holds 63 characters and no colon: as much of the name as fits, and its FNV-1a
/// hash. Extensions in clusters carry this, so it must never change.
fn label(stem: &str) -> String {
    let hash = digest(stem);
    let readable = stem
        .strip_prefix("corral:")
        .unwrap_or(stem)
        .chars()
        .take(46);
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let readable: String = readable.map(|c| if plain(c) { c } else { '.' }).collect();
    format!("{readable}-{hash:016x}")
}

pub(super) fn digest(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

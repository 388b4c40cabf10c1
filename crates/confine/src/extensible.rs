//! The roles of `--aggregate`, and the parts that extend them. A role's label follows from its
//! name alone, so it is one install's and one account's, and `extend` needs no cluster.

use corral_api::names;
use corral_manifest::{Object, RoleRef};
use corral_rbac::{Reach, Rights};
use serde_json::json;

use crate::generate::{Generator, digest, readable};
use crate::report::{Caution, Reason};
use crate::{Error, context::Context, outcome::Outcome};

const LABEL: &str = "kube-corral/aggregate-to";
const AGGREGATE: &str = ":aggregate";
const BASE: &str = ":base";

/// The aggregated role of the account whose objects' names start with `stem`.
pub(crate) fn role(stem: &str) -> RoleRef {
    RoleRef::cluster(&format!("{stem}{AGGREGATE}"))
}

/// The stem of `name`, if that is the name of an aggregated role or of its base.
pub(crate) fn stem(name: &str) -> Option<&str> {
    name.strip_suffix(AGGREGATE).or(name.strip_suffix(BASE))
}

/// Asks for the aggregated role of `stem`, and for a base part that holds `rights`.
pub(crate) fn create(cx: &Context, stem: &str, rights: &Rights) -> (RoleRef, Outcome) {
    let (role, mut out) = (role(stem), Outcome::default());
    let selector = json!({"matchLabels": {LABEL: label(stem)}});
    let whole = cx.generator.aggregate(&role, &[selector]);
    let base = part(cx.generator, stem, &format!("{stem}{BASE}"), rights);
    out.ask([whole, base], Reason::Extensible);
    out.warn(Caution::Extensible, &role.name);
    if (rights.iter()).any(|right| cx.catalog.reach(right) == Reach::Wildcard) {
        out.warn(Caution::WildcardBase, &role.name);
    }
    (role, out)
}

/// The ClusterRole that adds `rights` to `role`, which is an aggregated role made by `confine` or
/// its base. `name` tells it from the role's other extensions.
pub fn extension(role: &str, name: &str, rights: &Rights) -> Result<Object, Error> {
    let stem = stem(role).unwrap_or_default();
    let is_namespace = |text: &str| names::namespace(text).is_ok_and(|name| name == text);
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
    let readable = readable(stem.strip_prefix("corral:").unwrap_or(stem), '.');
    format!("{readable}-{:016x}", digest(stem))
}

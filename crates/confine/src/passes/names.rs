//! Gives the install's admission checks names of its own, so that two installs of one chart do not
//! overwrite each other's. A name that the install's program may ask for stays, and is claimed later.

use std::collections::BTreeSet;

use corral_manifest::{Access, Object};
use corral_rbac::{Right, Rights};

use crate::report::{Finding, ObjectName};
use crate::{Error, Options, context::ADMISSION, outcome::Outcome};

/// How the annotations of cert-manager's CA injector begin.
pub(super) const CERT_MANAGER_INJECTS: &str = "cert-manager.io/inject-";

/// Annotations by which an injector finds the objects that want a CA, whatever their names.
const INJECTED: [&str; 2] = [
    CERT_MANAGER_INJECTS,
    "service.beta.openshift.io/inject-cabundle",
];

/// Whether `name` holds the install's namespace as a word, and so is unlikely to be another's.
pub(crate) fn is_particular(name: &str, home: &str) -> bool {
    let words = |text: &str| format!("-{}-", text.replace(['.', ':'], "-"));
    words(name).contains(&words(home))
}

pub(crate) fn make_unique(
    mut objects: Vec<Object>,
    options: &Options,
) -> Result<(Vec<Object>, Outcome), Error> {
    let (mut out, home) = (Outcome::default(), options.namespace.as_str());
    let is_shared = |object: &Object| {
        object.group() == ADMISSION
            && !object.text_at("/metadata/name").is_empty()
            && !is_particular(object.name(), home)
            && !super::deletions::is_own(object)
    };
    if options.cluster_wide || options.no_cluster_objects || !objects.iter().any(is_shared) {
        return Ok((objects, out));
    }
    let access = Access::read(&objects, home)?;
    let rights = access.through(&access.bindings).cluster;
    let rights = rights.filter(|right| right.group() == Some(ADMISSION));
    let mut renamed = BTreeSet::new();
    for object in objects.iter_mut().filter(|object| is_shared(object)) {
        let resource = access.catalog.by_kind(ADMISSION, object.kind());
        if resource.is_some_and(|known| !is_asked_for(object, &known.name, &rights)) {
            out.note(Finding::Renamed(ObjectName::of(object)));
            renamed.insert((object.kind().to_owned(), object.name().to_owned()));
            let name = format!("{}.{home}", object.name());
            object.edit(|value| value["metadata"]["name"] = name.into());
        }
    }
    for object in objects.iter_mut().filter(|one| one.group() == ADMISSION) {
        let kind = object.kind().trim_end_matches("Binding").to_owned();
        let policy = object.text_at("/spec/policyName").to_owned();
        if renamed.contains(&(kind, policy.clone())) {
            object.edit(|value| value["spec"]["policyName"] = format!("{policy}.{home}").into());
        }
    }
    Ok((objects, out))
}

/// Whether a program that holds `rights` may look for `object` by its name.
fn is_asked_for(object: &Object, resource: &str, rights: &Rights) -> bool {
    let on_it = Right::new("*", ADMISSION, resource).named(object.name());
    let rights = rights.filter(|right| right.meet(&on_it).is_some());
    let annotations = object.value()["metadata"]["annotations"].as_object();
    let mut keys = annotations.into_iter().flat_map(|all| all.keys());
    let is_injected = keys.any(|key| INJECTED.iter().any(|mark| key.starts_with(mark)));
    (rights.iter()).any(|right| right.name().is_some() || !is_injected && !right.is_read())
}

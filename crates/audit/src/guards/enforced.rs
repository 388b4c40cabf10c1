//! The intact guards among some objects, and whether each is in force once all are applied.

use std::collections::BTreeMap;

use corral_guard::Guard;
use corral_manifest::{Access, Object, Subject, hook};

use crate::source::Source;

pub(super) const ADMISSION: &str = "admissionregistration.k8s.io";

/// A policy that is exactly the guard that it states.
#[derive(Debug, Clone)]
pub(crate) struct Stated {
    /// The policy's name.
    pub(crate) name: String,
    pub(crate) guard: Guard,
    pub(crate) account: Subject,
    pub(crate) source: Source,
    /// The name of a binding that enforces it.
    pub(super) binding: Option<String>,
    /// Why it does not count, as a clause.
    pub(crate) flaw: Option<String>,
}

impl Stated {
    pub(crate) fn is_enforced(&self) -> bool {
        self.binding.is_some()
    }

    pub(crate) fn doubt(&self, flaw: &str) -> String {
        format!("The guard {} does not count, because {flaw}.", self.name)
    }
}

/// Where several objects share a name, any of them may be the one that stands, so all must agree.
pub(super) fn read(access: &Access) -> Vec<Stated> {
    let bindings = by_name(access, "ValidatingAdmissionPolicyBinding");
    let stated = |(name, policies): (&str, Vec<&Object>)| {
        let policy = *policies.first()?;
        let guard = Guard::read(policy)?;
        let account = Subject::from_username(&guard.account);
        account.as_account()?;
        let is_same = |one: &&Object| lasts(one) && Guard::read(one).as_ref() == Some(&guard);
        let enforces = |one: &&Object| lasts(one) && Guard::is_enforced_by(name, one);
        let binding = bindings.iter().find(|(_, all)| all.iter().all(enforces));
        let (binding, flaw) = match (policies.iter().all(is_same), binding) {
            (true, Some((binding, _))) => (Some((*binding).into()), None),
            (true, None) => (None, Some("no binding enforces it")),
            (false, _) => (
                None,
                Some("its policy may be replaced, or may not be applied"),
            ),
        };
        Some(Stated {
            name: name.into(),
            source: Source::new(policy, "spec", None),
            flaw: flaw.map(Into::into),
            guard,
            account,
            binding,
        })
    };
    let policies = by_name(access, "ValidatingAdmissionPolicy");
    policies.into_iter().filter_map(stated).collect()
}

fn by_name<'a>(access: &'a Access, kind: &str) -> BTreeMap<&'a str, Vec<&'a Object>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for object in access.objects.iter().filter(|one| one.is(ADMISSION, kind)) {
        all.entry(object.name()).or_default().push(object);
    }
    all
}

/// Whether an object is applied under its name and then stays. A hook may be skipped or deleted.
fn lasts(object: &Object) -> bool {
    object.text_at("/apiVersion") == format!("{ADMISSION}/v1")
        && !object.text_at("/metadata/name").is_empty()
        && hook::events(object).is_none()
}

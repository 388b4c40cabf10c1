//! Decides which subjects of the input's bindings are the install's own, and which are outsiders.

use std::collections::BTreeSet;

use corral_manifest::{Binding, Object, Subject, sidecar, text::printable};

use crate::{Error, Options, outcome::Outcome, report::Finding};

/// The subjects that the input binds, and the accounts that it has.
pub(crate) struct Subjects {
    pub(crate) own: BTreeSet<Subject>,
    pub(crate) outsiders: BTreeSet<Subject>,
}

/// Tells the install's own accounts from every other subject that the input binds.
///
/// Its own are the accounts that it creates or runs as in the scope, and those that it binds in its
/// own namespace. So no input can claim an account outside the scope. A binding that misses one of
/// the input's accounts by its namespace is refused, because somebody else would get the rights.
pub(crate) fn sort(input: &[Object], options: &Options) -> Result<(Subjects, Outcome), Error> {
    let home = options.namespace.as_str();
    let (mut made, mut used, mut bindings) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    for object in input {
        let account = |name| Subject::account(object.namespace().unwrap_or(home), name);
        if object.is("", "ServiceAccount") {
            made.insert(account(object.name()));
        } else if object.is_binding() {
            // A malformed binding is refused later, once it has its namespace.
            bindings.extend(Binding::read(object.clone(), home).ok());
        } else {
            used.extend(sidecar::service_account(object.value()).map(account));
        }
    }
    let bound = BTreeSet::from_iter(bindings.iter().flat_map(|one| one.subjects.clone()));
    let known = &made | &used;
    // Any pod may run as a `default` account, so one that is bound already shows no mistake.
    let meant = &made | &(&used - &bound);
    for binding in &bindings {
        for (index, subject) in binding.subjects.iter().enumerate() {
            if let Some(cause) = misplaced(subject, &meant).filter(|_| !known.contains(subject)) {
                let pointer = format!("/subjects/{index}");
                return Err(Error::at(&binding.object, &pointer, &cause));
            }
        }
    }
    let scope = options.scope();
    let is_own = |subject: &Subject| {
        subject.as_account().is_some_and(|(namespace, _)| {
            namespace == home || known.contains(subject) && scope.iter().any(|n| n == namespace)
        })
    };
    let mut out = Outcome::default();
    let own = BTreeSet::from_iter(bound.union(&known).filter(|one| is_own(one)).cloned());
    out.findings
        .extend(own.iter().cloned().map(Finding::OwnAccount));
    let outsiders = &bound - &own;
    Ok((Subjects { own, outsiders }, out))
}

/// The error to give if `subject` has the name of one of `accounts`, in another namespace.
fn misplaced(subject: &Subject, accounts: &BTreeSet<Subject>) -> Option<String> {
    let (namespace, name) = subject.as_account()?;
    let mut accounts = accounts.iter().filter_map(Subject::as_account);
    let (actual, _) = accounts.find(|(_, own)| *own == name)?;
    Some(printable(&format!(
        "it binds the service account {namespace}/{name}, but the input's account of that name is in {actual}, so the rights would go to somebody else. Render the manifests again for the namespace {actual}, or set the subject's namespace to {actual}. If {namespace}/{name} is meant, add that ServiceAccount to the input"
    )))
}

//! Marks what goes to the admin, so that the tool which installed it does not prune it.

use crate::prune_marks::{ROLES_MARKED, protect};
use crate::{Phase, Phases, generate};

/// A tenant cannot read the optional roles, so the install's generated RoleBindings say that those
/// have been marked. They say so even if there are none, or a later run would take them for older ones.
pub(crate) fn add(mut phases: Phases, home: &str) -> Phases {
    let for_admin = phases.select_mut(|phase| phase < Phase::Tenant);
    for_admin.into_iter().for_each(protect);
    for object in phases.select_mut(|phase| matches!(phase, Phase::Admin | Phase::Tenant)) {
        let is_ours = object.is_binding() && generate::is_generated(object);
        if is_ours && object.namespace() == Some(home) {
            object.annotate(ROLES_MARKED, "marked");
        }
    }
    phases
}

//! Takes the release's name off the objects that several installs share.
//!
//! Each install applies them under a field manager of its own. The server lets two managers own a
//! field only while they agree on its value, so the label would refuse the second install.

use corral_manifest::{Object, items};

use crate::{Phase, Phases};

/// Charts set this to the name of the release, or to its namespace.
const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";

pub(crate) fn unlabel(mut phases: Phases) -> Phases {
    let roles_need_it = phases.installed().any(aggregates_by_instance);
    for object in phases.select_mut(|phase| phase < Phase::Admin) {
        if object.is_crd() || object.is_role() && !roles_need_it {
            object.edit(|value| {
                let labels = value.pointer_mut("/metadata/labels");
                labels?.as_object_mut()?.shift_remove(INSTANCE_LABEL)
            });
        }
    }
    phases
}

fn aggregates_by_instance(role: &Object) -> bool {
    items(&role.value()["aggregationRule"]["clusterRoleSelectors"]).any(|selector| {
        selector["matchLabels"].get(INSTANCE_LABEL).is_some()
            || items(&selector["matchExpressions"]).any(|one| one["key"] == INSTANCE_LABEL)
    })
}

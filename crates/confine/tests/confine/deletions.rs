//! What an install gets for the day on which a namespace of its scope is deleted.

use corral_confine::{Confined, report::Verdict};

use crate::install::*;

const FINALIZES: &str = "{apiGroups: [''], resources: [pods], verbs: [list, watch, update]}";

fn added(confined: &Confined) -> Vec<String> {
    let mut objects = both(confined);
    objects.retain(is_for_deletions);
    names(&objects)
}

#[test]
fn the_admin_grants_a_read_of_the_other_namespaces_and_keeps_the_bindings() {
    let confined = whole(read(&operator(&[FINALIZES])), |_| {});
    let policy = [
        "ValidatingAdmissionPolicy",
        "ValidatingAdmissionPolicyBinding",
    ];
    let policy = policy.map(|kind| format!("{kind} kube-corral-hold"));
    assert_eq!(names(&confined.phases[Shared]), policy);
    assert_eq!(
        cluster_wide(&confined),
        ["get, watch on namespaces named team"]
    );
    assert_eq!(confined.report.verdict(), Verdict::Confined);
    assert!(
        confined
            .request()
            .contains("get, watch on namespaces named team")
    );

    let again = whole(both(&confined), |_| {});
    assert_eq!(added(&again), added(&confined));
    assert_eq!(cluster_wide(&again), cluster_wide(&confined));
}

#[test]
fn an_install_gets_only_what_can_help_it() {
    let reader = whole(read(&operator(&[PODS])), |_| {});
    assert!(reader.phases[Shared].is_empty());
    let alone = whole(read(&operator(&[FINALIZES])), |o| o.namespaces.clear());
    assert_eq!(alone.report.asked(), 0);
    let skipping = whole(read(&operator(&[PODS])), |o| o.skip_forbidden = true);
    assert_eq!(skipping.report.asked(), 0);
}

#[test]
fn with_no_cluster_objects_the_tenant_grants_the_read_in_each_namespace() {
    let confined = whole(read(&operator(&[FINALIZES])), |o| {
        o.no_cluster_objects = true
    });
    let expected =
        ["Role", "RoleBinding"].map(|kind| format!("{kind} team/corral:ops:app:Namespaces"));
    assert_eq!(added(&confined), expected);
    assert!(may(&confined, "team", "watch", "", "namespaces"));
    assert_eq!(confined.report.asked(), 0);
}

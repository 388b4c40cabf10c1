//! Who gets the sidecar, and what it is given.

use corral_rbac::Right;

use crate::install::*;

#[test]
fn a_named_workload_gets_a_sidecar_that_records() {
    let input = operator(&[PODS]) + &workload("batch/v1", "Job", "setup", "other");
    assert_eq!(sidecar(&run(&input, |_| {}), "setup"), "");
    let confined = run(&input, |options| {
        (options.sidecar_for, options.sidecar_record) = (vec!["job/setup".into()], true);
    });
    assert!(sidecar(&confined, "setup").contains("--record=-"));

    let mut options = options();
    options.sidecar_for = vec!["deployment/setup".into()];
    let error = try_run(&input, &options).err().unwrap().to_string();
    assert!(error.contains("names no workload"), "{error}");
}

#[test]
fn a_sidecar_may_watch_its_own_config_map_and_no_other() {
    let confined = whole(read(&operator(&[PODS])), |_| {});
    assert!(sidecar(&confined, "app").contains("--namespaces-config-map=corral-scope-app"));
    let (held, watch) = (
        granted(&confined.phases[Tenant], Some("ops")),
        Right::new("watch", "", "configmaps"),
    );
    assert!(held.covers(&watch.clone().named("corral-scope-app")));
    assert!(!held.covers(&watch.named("other")));
}

#[test]
fn flags_that_cannot_be_honoured_are_refused_and_an_earlier_sidecar_is_kept() {
    let confined = run(&operator(&[PODS]), |options| options.skip_forbidden = true);
    let again = corral_manifest::yaml::write(confined.phases.installed());
    let named = run(&again, |options| options.sidecar_for = vec!["app".into()]);
    assert_eq!(sidecar(&named, "app"), sidecar(&confined, "app"));

    let (mut recording, mut sized) = (options(), options());
    recording.sidecar_record = true;
    sized.sidecar_requests = "memory=1Gi".parse().unwrap();
    sized.sidecar_limits = "memory=64Mi".parse().unwrap();
    for (options, cause) in [(recording, "original manifests"), (sized, "is above")] {
        let error = try_run(&again, &options).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

//! A scope that is wrong, or that cannot be had, stops the start and says why.

use corral_testkit::{Front, Output, Proxy, objects_in, run, scratch_file};

use crate::tenant::{ALL_MAPS, BINARY, Tenant};

fn start(tenant: &Tenant, args: &[&str]) -> Output {
    let mut command = tenant.user.client.command(BINARY);
    run(command
        .arg("run")
        .args(args)
        .args(["--", "echo", "started"]))
}

#[track_caller]
fn assert_refused(output: &Output, cause: &str) {
    assert_eq!(
        (output.status.code(), output.stdout.as_str()),
        (Some(2), ""),
        "{output:?}"
    );
    assert!(output.stderr.contains(cause), "{output:?}");
}

#[test]
fn a_misspelt_resource_or_mode_is_refused_with_a_suggestion() {
    let tenant = Tenant::new(0);
    let config = scratch_file("c.yaml", "version: 1\nresources:\n- pods\n- secerts\n");
    let config = format!("--config={}", config.display());
    for (flag, cause) in [
        ("--resources=pods,secerts", "did you mean \"secrets\""),
        ("--resources=cm", "did you mean \"configmaps\""),
        (
            "--skip-resources=NetworkPolicy",
            "did you mean \"networkpolicies.networking.k8s.io\"",
        ),
        ("--cluster-resource=node=empty", "did you mean \"nodes\""),
        ("--cluster-resource=nodes=emtpy", "did you mean \"empty\""),
        ("--cluster-resource=pods=empty", "pods is namespaced"),
        (&config, "c.yaml:4:3: the cluster serves no \"secerts\""),
    ] {
        assert_refused(&start(&tenant, &[flag]), cause);
    }
}

#[test]
fn a_resource_that_may_be_installed_later_only_warns() {
    let output = start(&Tenant::new(0), &["--resources=kites.later.example"]);
    assert!(output.stderr.contains("once it is installed"), "{output:?}");
    assert_eq!(output.success().trim(), "started");
}

#[test]
fn a_glob_with_nothing_to_choose_from_stops_the_start_unless_something_is_named() {
    let tenant = Tenant::new(0);
    let cause = "may list neither namespaces nor OpenShift projects";
    for flag in [
        "--namespaces=team-*",
        "--skip-namespaces=kube-*",
        "--namespace-selector=a=b",
    ] {
        assert_refused(&start(&tenant, &[flag]), cause);
    }
    let output = start(&tenant, &["--namespaces=a,team-*"]);
    assert!(output.stderr.contains(cause), "{output:?}");
    assert_eq!(output.success().trim(), "started");
}

#[test]
fn a_failing_list_of_namespaces_is_not_taken_for_a_short_one() {
    let mut tenant = Tenant::new(0);
    let front = Front::start(tenant.lab.endpoint());
    front.fail("/api/v1/namespaces", 500);
    tenant.user.client = tenant.user.client.at(front.endpoint());
    assert_refused(
        &start(&tenant, &["--namespaces=a,team-*"]),
        "cannot list namespaces",
    );
}

#[test]
fn a_bad_namespaces_file_stops_the_start() {
    let tenant = Tenant::new(0);
    for (contents, cause) in [
        ("a\nTeam B\n", "ns.txt:2: \"Team B\" is not"),
        ("\n", "is empty"),
    ] {
        let file = scratch_file("ns.txt", contents);
        assert_refused(
            &start(&tenant, &["--namespaces-file", file.to_str().unwrap()]),
            cause,
        );
    }
    assert_refused(
        &start(&tenant, &["--namespaces-file=/no/such"]),
        "cannot read",
    );
}

#[test]
fn a_configuration_file_sets_the_scope() {
    let tenant = Tenant::new(3);
    let keys = tenant.write_everywhere("m");
    let text = format!(
        "namespacesFile: ns.txt\nskipNamespaces: [{}]\nresources: [configmaps]\n",
        tenant.namespaces[2]
    );
    let config = scratch_file("c.yaml", text);
    std::fs::write(config.with_file_name("ns.txt"), tenant.scope()).unwrap();
    let proxy = Proxy::start(
        BINARY,
        &tenant.user.client,
        &["--config", config.to_str().unwrap()],
    );
    assert_eq!(objects_in(&proxy.client.get(ALL_MAPS).ok()), keys[..2]);
    assert_eq!(proxy.client.get("/api/v1/secrets").status, 403);
}

#[test]
fn under_skip_plain_names_cost_no_request_about_namespaces() {
    let tenant = Tenant::new(2);
    let (proxy, front) = tenant.proxy_behind_front(&["--on-forbidden=skip"]);
    proxy.client.get(ALL_MAPS).ok();
    let mut about = front.seen("namespaces");
    about.retain(|seen| !seen.target.contains("/configmaps"));
    assert!(about.is_empty(), "{about:?}");
}

//! Namespaces join and leave the scope of a running proxy, and its informers follow.

use std::fs;
use std::os::unix::fs::symlink;

use corral_testkit::{
    Front, Informer, Lab, Mode, Proxy, eventually, eventually_eq, objects_in, scratch_dir,
    scratch_file, unique,
};
use serde_json::{Value, json};

use crate::tenant::{ALL_MAPS, BINARY, Tenant};

const NAMESPACES: &str = "/api/v1/namespaces";

fn proxy(tenant: &Tenant, args: &[&str]) -> Proxy {
    Proxy::start(BINARY, &tenant.user.client, args)
}

/// A tenant with a ConfigMap called `m` in each namespace.
fn tenant(count: usize) -> Tenant<'static> {
    let tenant = Tenant::new(count);
    tenant.write_everywhere("m");
    tenant
}

fn allow_listing(tenant: &Tenant, resource: &str) {
    tenant
        .lab
        .grant_cluster(&tenant.user, &tenant.lab.reader_role(&[resource]));
}

fn add_namespace(tenant: &Tenant, prefix: &str) -> String {
    let name = tenant.lab.namespace(prefix);
    tenant.lab.grant(&tenant.user, &name, "edit");
    tenant.write_in(&name, "m");
    name
}

fn label(lab: &Lab, namespace: &str, value: Value) {
    let patch = json!({"metadata": {"labels": {"corral": value}}});
    lab.admin()
        .patch(&format!("{NAMESPACES}/{namespace}"), &patch)
        .ok();
}

fn delete(lab: &Lab, namespace: &str) {
    let path = format!("{NAMESPACES}/{namespace}");
    lab.admin().delete(&path).ok();
    eventually_eq("the deletion", || lab.admin().get(&path).status, 404);
}

/// Waits until a list holds exactly the ConfigMap `m` of each of `namespaces`.
#[track_caller]
fn serves(proxy: &Proxy, namespaces: &[impl AsRef<str>]) {
    let expected = namespaces.iter().map(|name| format!("{}/m", name.as_ref()));
    let list = || {
        let reply = proxy.client.get(ALL_MAPS);
        (reply.status == 200).then(|| objects_in(&reply.json()))
    };
    eventually_eq("the scope's objects", list, Some(Vec::from_iter(expected)));
}

#[track_caller]
fn logs(proxy: &Proxy, text: &str) {
    eventually(text, || proxy.log().contains(text).then_some(()));
}

#[test]
fn informers_follow_a_config_map_that_is_swapped() {
    let tenant = tenant(3);
    let (names, volume) = (&tenant.namespaces, scratch_dir());
    // As the kubelet updates a volume: a new folder, then a rename over the link to it.
    let mount = |names: &[String]| {
        let folder = unique("..version");
        fs::create_dir(volume.join(&folder)).unwrap();
        fs::write(
            volume.join(&folder).join("ns"),
            format!("# scope\r\n{}", names.join("\r\n")),
        )
        .unwrap();
        symlink(folder, volume.join("..next")).unwrap();
        fs::rename(volume.join("..next"), volume.join("..data")).unwrap();
    };
    mount(&names[..1]);
    symlink("..data/ns", volume.join("ns")).unwrap();
    let proxy = proxy(
        &tenant,
        &["--namespaces-file", volume.join("ns").to_str().unwrap()],
    );
    let informers = Mode::ALL.map(|mode| Informer::start(&proxy.client, mode));
    for scope in [&names[..1], &names[..], &names[2..], &[]] {
        mount(scope);
        tenant.write_everywhere("m");
        for informer in &informers {
            informer.converge(tenant.lab, scope);
        }
    }
}

#[test]
fn an_informer_that_was_cut_off_learns_of_a_change_of_scope() {
    let tenant = tenant(3);
    let names = &tenant.namespaces;
    let file = scratch_file("ns", names[..2].join("\n"));
    let proxy = proxy(&tenant, &["--namespaces-file", file.to_str().unwrap()]);
    let front = Front::start(&proxy.client.endpoint);
    let informer = Informer::start(&proxy.client.at(front.endpoint()), Mode::USUAL);
    tenant.write_everywhere("m");
    informer.converge(tenant.lab, &names[..2]);

    // After a 429 client-go resumes its watch; after most faults it would list again anyway.
    front.fail("configmaps", 429);
    front.cut();
    fs::write(&file, names[1..].join("\n")).unwrap();
    serves(&proxy, &names[1..]);
    front.heal();
    informer.converge(tenant.lab, &names[1..]);
}

#[test]
fn a_file_that_goes_bad_keeps_the_last_good_scope_and_says_so_once() {
    let tenant = tenant(2);
    let file = scratch_file("ns", tenant.scope());
    let proxy = proxy(&tenant, &["--namespaces-file", file.to_str().unwrap()]);
    let replace = |text: &str| fs::rename(scratch_file("next", text), &file);
    let invalid = format!("{}\nteam-", tenant.namespaces[0]);
    for (contents, cause) in [
        (Some(invalid.as_str()), "ns:2: "),
        (Some(""), "is empty"),
        (None, "cannot read"),
    ] {
        contents
            .map_or_else(|| fs::remove_file(&file), replace)
            .unwrap();
        logs(&proxy, cause);
        assert_eq!(objects_in(&proxy.client.get(ALL_MAPS).ok()).len(), 2);
    }
    replace(&tenant.namespaces[1]).unwrap();
    serves(&proxy, &tenant.namespaces[1..]);
    assert_eq!(
        proxy.log().matches("keeping the last good scope").count(),
        3
    );
}

#[test]
fn a_glob_gains_new_namespaces_and_loses_deleted_ones() {
    let (tenant, family) = (tenant(0), unique("family"));
    allow_listing(&tenant, "namespaces");
    let first = add_namespace(&tenant, &family);
    add_namespace(&tenant, &format!("{family}-old"));
    let (glob, skip) = (format!("{family}-*"), format!("{family}-old*"));
    let proxy = proxy(
        &tenant,
        &[
            "--namespaces",
            &glob,
            "--skip-namespaces",
            &skip,
            "--on-forbidden=fail",
        ],
    );
    let informer = Informer::start(&proxy.client, Mode::USUAL);
    informer.converge(tenant.lab, &[&first]);
    let second = add_namespace(&tenant, &family);
    informer.converge(tenant.lab, &[&first, &second]);
    delete(tenant.lab, &first);
    informer.converge(tenant.lab, &[&second]);
    logs(&proxy, &format!("left the scope: {first}"));
}

#[test]
fn a_selector_follows_labels_with_or_without_the_right_to_list_namespaces() {
    for may_list in [true, false] {
        let (tenant, value) = (tenant(2), unique("value"));
        let (lab, names) = (tenant.lab, &tenant.namespaces);
        label(lab, &names[0], json!(value));
        let args = ["--namespace-selector", &format!("corral={value}")];
        let proxy = if may_list {
            allow_listing(&tenant, "namespaces");
            proxy(&tenant, &args)
        } else {
            tenant.proxy(&args)
        };
        let informer = Informer::start(&proxy.client, Mode::USUAL);
        informer.converge(lab, &names[..1]);
        label(lab, &names[1], json!(value));
        informer.converge(lab, names);
        label(lab, &names[0], Value::Null);
        informer.converge(lab, &names[1..]);
    }
}

#[test]
fn a_glob_catches_up_after_an_outage_and_after_a_late_grant() {
    let (tenant, family) = (tenant(1), unique("family"));
    let (named, first) = (&tenant.namespaces[0], add_namespace(&tenant, &family));
    let (proxy, front) = tenant.proxy_behind_front(&["--namespaces", &format!("{family}-*")]);
    serves(&proxy, &[named]);
    allow_listing(&tenant, "namespaces");
    serves(&proxy, &[&first, named]);

    front.fail(NAMESPACES, 503);
    front.cut();
    logs(&proxy, "the list of namespaces is not answering");
    let second = add_namespace(&tenant, &family);
    front.heal();
    serves(&proxy, &[&first, &second, named]);
    assert!(!proxy.log().contains("left the scope"), "{}", proxy.log());
}

/// A CRD stands in for OpenShift's API, which lists the caller's own namespaces as projects.
#[test]
fn projects_stand_in_for_the_list_of_namespaces() {
    const PROJECTS: &str = "/apis/project.openshift.io/v1/projects";
    let tenant = tenant(2);
    let (admin, names) = (tenant.lab.admin(), &tenant.namespaces);
    let crd = json!({"metadata": {"name": "projects.project.openshift.io"}, "spec": {
        "group": "project.openshift.io", "scope": "Cluster", "names": {"plural": "projects", "kind": "Project"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
    }});
    admin
        .post(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            &crd,
        )
        .ok();
    let create = |name: &str| {
        let project = json!({"apiVersion": "project.openshift.io/v1", "kind": "Project", "metadata": {"name": name}});
        eventually_eq("a project", || admin.post(PROJECTS, &project).status, 201);
    };
    create(&names[0]);
    allow_listing(&tenant, "projects.project.openshift.io");

    let proxy = proxy(&tenant, &["--skip-namespaces=kube-*"]);
    let informer = Informer::start(&proxy.client, Mode::USUAL);
    informer.converge(tenant.lab, &names[..1]);
    create(&names[1]);
    admin.delete(&format!("{PROJECTS}/{}", names[0])).ok();
    informer.converge(tenant.lab, &names[1..]);
}

#[test]
fn under_fail_a_deleted_namespace_is_forgiven_also_after_a_restart_until_it_is_back() {
    let tenant = tenant(2);
    let (lab, names) = (tenant.lab, &tenant.namespaces);
    let (mut proxy, front) = tenant.proxy_behind_front(&["--on-forbidden=fail"]);
    let informer = Informer::start(&proxy.client, Mode::USUAL);
    // A GET and a watch; or, on a release whose watch of one Namespace is deaf, two GETs.
    let path = format!("/namespaces/{}", names[0]);
    eventually("the namespace to be followed", || {
        (front.seen(&path).len() >= front.seen(&format!("{path}/")).len() + 2).then_some(())
    });
    delete(lab, &names[0]);
    informer.converge(lab, &names[1..]);
    serves(&proxy, &names[1..]);
    proxy.restart();
    serves(&proxy, &names[1..]);

    lab.create_namespace(&names[0]);
    lab.grant(&tenant.user, &names[0], &lab.reader_role(&["namespaces"]));
    eventually_eq("a refusal", || proxy.client.get(ALL_MAPS).status, 403);
    lab.grant(&tenant.user, &names[0], "edit");
    tenant.write(0, "m");
    serves(&proxy, names);
}

#[test]
fn under_fail_a_namespace_that_the_list_lacks_is_no_failure() {
    let tenant = tenant(1);
    allow_listing(&tenant, "namespaces");
    let proxy = tenant.proxy(&["--on-forbidden=fail", "--namespaces=not-there"]);
    serves(&proxy, &tenant.namespaces);
    logs(&proxy, "do not exist: not-there");
}

//! Single runs: what is made, what is pruned, and what is never touched.

use corral_testkit::{Front, Lab, run, scratch_file};
use serde_json::json;

use super::site::{Site, admin, assert_fails};
use crate::lost_output::{unread, without_room};

const ALL: &str = "--namespaces=@-*";
const ONLY_A: &str = "--namespaces=@-a";

#[test]
fn bindings_follow_the_scope_and_a_dry_run_only_says_so() {
    let site = Site::new();
    let front = Front::start(Lab::shared().endpoint());
    let line = |verb: &str, suffix| {
        format!(
            "{verb} {}/{}\n",
            site.namespace(suffix),
            site.binding_name()
        )
    };
    let dry = site.command(
        &site.account.client.at(front.endpoint()),
        &[ALL, "--dry-run"],
    );
    assert_eq!(
        run(&dry).success(),
        line("would create", "a") + &line("would create", "b")
    );
    assert!(
        front
            .seen("rolebindings")
            .iter()
            .all(|seen| seen.method == "GET")
    );

    assert_eq!(
        site.grant(&[ALL]).success(),
        line("created", "a") + &line("created", "b")
    );
    site.await_reads("b", 200);
    assert_eq!(site.grant(&[ALL]).success(), "");

    let skipped = site.grant(&[ALL, "--skip-namespaces=@-b"]);
    assert_eq!(skipped.success(), line("deleted", "b"));
    site.await_reads("b", 403);
    assert_eq!(site.grant(&["--revoke"]).success(), line("deleted", "a"));
}

#[test]
fn grants_side_by_side_keep_their_own_bindings() {
    let site = Site::new();
    site.grant(&[ALL]).success();
    let other = |role: &str, scope| run(&site.bare(admin(), &["--cluster-role", role, scope]));
    let made = other(&site.role, ONLY_A).success();
    assert!(made.ends_with(&format!(
        "/corral:grant:{}:user:{}\n",
        site.role, site.grantee.name
    )));
    assert_eq!(
        other("view", "--namespaces=@-b").success().lines().count(),
        1
    );
    assert_eq!(other(&site.role, ONLY_A).success(), "");
    assert_eq!(site.bound(), ["a", "b"]);
}

#[test]
fn the_label_neither_condemns_anothers_binding_nor_saves_ours() {
    let site = Site::new();
    site.grant(&[ALL]).success();
    let mut forged = admin().get(&site.binding("b")).ok();
    forged["metadata"] = json!({"name": "theirs", "labels": forged["metadata"]["labels"]});
    admin().post(&site.bindings("b"), &forged).ok();
    site.edit("b", &json!({"metadata": {"labels": null}}));

    site.grant(&[ONLY_A]).success();
    assert_eq!(site.bound(), ["a"]);
    admin().get(&format!("{}/theirs", site.bindings("b"))).ok();
}

#[test]
fn a_finalizer_does_not_keep_the_right() {
    let site = Site::new();
    site.grant(&[ALL]).success();
    site.await_reads("b", 200);
    site.edit(
        "b",
        &json!({"metadata": {"finalizers": ["example.com/stay"]}}),
    );
    site.grant(&[ONLY_A]).success();
    site.await_reads("b", 403);
    assert_eq!(site.grant(&[ONLY_A]).success(), "");
    assert_fails(&site.grant(&[ALL]), "remove that finalizer");
}

#[test]
fn a_foreign_binding_of_the_same_name_is_reported_and_left() {
    let site = Site::new();
    let foreign = json!({
        "metadata": {"name": site.binding_name()},
        "roleRef": {"kind": "ClusterRole", "name": site.role},
        "subjects": [{"kind": "User", "name": "someone"}],
    });
    let before = admin().post(&site.bindings("b"), &foreign).ok();
    assert_fails(&site.grant(&[ALL]), "is not ours");
    site.await_reads("a", 200);
    site.grant(&["--revoke"]).success();
    assert_eq!(admin().get(&site.binding("b")).ok(), before);
}

#[test]
fn a_new_role_replaces_the_bindings_only_if_it_may_be_bound() {
    let mut site = Site::new();
    site.grant(&[ONLY_A]).success();

    let old = site.role.clone();
    site.role = Lab::shared().reader_role(&["secrets"]);
    assert_fails(&site.grant(&[ONLY_A]), "needs bind on the ClusterRole");
    assert_eq!(admin().get(&site.binding("a")).ok()["roleRef"]["name"], old);

    site.let_bind(&site.role);
    assert!(site.grant(&[ONLY_A]).success().starts_with("replaced "));
    assert_eq!(
        admin().get(&site.binding("a")).ok()["roleRef"]["name"],
        site.role
    );
}

#[test]
fn a_namespace_that_is_terminating_or_missing_is_no_failure() {
    let site = Site::new();
    let path = format!("/api/v1/namespaces/{}", site.namespace("b"));
    let held = json!({"metadata": {"finalizers": ["example.com/stay"]}});
    admin().patch(&path, &held).ok();
    admin().delete(&path).ok();
    let output = site.grant(&["--namespaces=@-a,@-b,@-c"]);
    assert!(output.stderr.contains("-c does not exist"), "{output:?}");
    output.success();
    assert_eq!(site.bound(), ["a"]);
}

#[test]
fn nothing_is_pruned_after_a_failed_list_or_an_unusable_file() {
    let site = Site::new();
    site.grant(&[ALL]).success();
    let front = Front::start(Lab::shared().endpoint());
    let client = site.account.client.at(front.endpoint());
    for (path, status) in [
        ("/api/v1/namespaces?", 403),
        ("/api/v1/namespaces?", 500),
        ("/rolebindings?", 410),
    ] {
        front.fail(path, status);
        assert_fails(
            &run(&site.command(&client, &[ONLY_A])),
            "nothing was changed",
        );
        front.heal();
    }
    for (text, message) in [("", "is empty"), ("Not A Name\n", "names:1")] {
        let file = scratch_file("names", text);
        let flag = format!("--namespaces-file={}", file.display());
        assert_fails(&site.grant(&[ONLY_A, &flag]), message);
    }
    assert_fails(&site.grant(&["--namespaces-file=absent"]), "cannot read");
    assert_fails(&site.grant(&[]), "needs a scope");
    assert_fails(&site.grant(&[ONLY_A, "--revoke"]), "cannot be used with");
    assert_fails(&site.grant(&[ONLY_A, "--resources=pods"]), "whole role");
    let typo = site.bare(admin(), &["--name=@", "--cluster-role=veiw", ONLY_A]);
    assert_fails(&run(&typo), "there is no ClusterRole");
    assert_eq!(site.bound(), ["a", "b"]);
}

#[test]
fn a_list_that_breaks_off_after_a_page_changes_nothing() {
    let lab = Lab::start();
    let names: Vec<_> = (0..501).map(|n| format!("n{n:03}")).collect();
    corral_testkit::in_parallel(&names, |name| {
        let namespace = json!({"metadata": {"name": name}});
        lab.admin().post("/api/v1/namespaces", &namespace).ok();
    });
    let front = Front::start(lab.endpoint());
    let grant = |scope: &str| {
        let mut command = lab
            .admin()
            .at(front.endpoint())
            .command(crate::tenant::BINARY);
        run(command.args(["grant", "--cluster-role=view", "--to=group:a/b, c=d", scope]))
    };
    assert_eq!(grant("--namespaces=n?00").success().lines().count(), 6);
    front.fail("continue=", 410);
    let output = grant("--namespaces=n000");
    assert_fails(&output, "cannot list namespaces");
    front.heal();
    assert_eq!(
        grant("--namespaces=n000")
            .success()
            .matches("deleted")
            .count(),
        5
    );
}

#[test]
fn its_own_namespace_is_never_granted() {
    let site = Site::new();
    assert_fails(
        &site.grant(&["--namespaces", &site.own_namespace]),
        "outside the scope",
    );
    let glob = format!("--namespaces=@-a,{}*", site.own_namespace);
    let output = site.grant(&[&glob]);
    assert!(output.stderr.contains("left out own-"), "{output:?}");
    assert_eq!(site.bound(), ["a"]);
}

#[test]
fn a_reader_that_has_gone_is_no_failure_but_a_full_disk_is() {
    let site = Site::new();
    let grant = |scope| site.command(&site.account.client, &[scope]);
    assert_eq!(unread(&mut grant(ALL)), Some(0));
    site.await_bound(&["a", "b"]);
    assert_eq!(without_room(&mut grant(ONLY_A)), Some(2));
    site.await_bound(&["a"]);
}

#[test]
fn bindings_made_without_an_owner_gain_one_and_then_go_with_it() {
    let (site, lab) = (Site::new(), corral_testkit::Lab::shared());
    site.grant(&[ALL]).success();
    let [owner, earlier] = [(); 2].map(|()| lab.reader_role(&["pods"]));
    run(&site.command(admin(), &[ALL, "--owner", &earlier])).success();
    let orphan = ["delete", "clusterrole", "--cascade=orphan", &earlier];
    lab.admin().kubectl(&orphan).success();
    assert_eq!(site.bound(), ["a", "b"]);

    let flags = [ALL, "--owner", &owner];
    assert_fails(&site.grant(&flags), "needs get on it");

    let owned = || run(&site.command(admin(), &flags)).success();
    assert_eq!(owned().matches("repaired").count(), 2);
    assert_eq!(owned(), "");
    assert_eq!(site.grant(&[ALL]).success(), "");
    lab.admin()
        .kubectl(&["delete", "clusterrole", &owner])
        .success();
    site.await_bound(&[]);
}

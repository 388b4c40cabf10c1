//! Subjects that are not the install's, and namespaces that are not the tenant's.

use corral_confine::{Confined, Installer, confine};
use corral_rbac::builtin;

use crate::install::*;

const FOREIGN: &str = include_str!("../../../cli/tests/fixtures/confine/foreign-subject.yaml");
const SECRETS: &str = "{apiGroups: [''], resources: [secrets], verbs: [list]}";
const OWN: &str = "{kind: ServiceAccount, name: app, namespace: ops}";

fn top(confined: &Confined) -> String {
    let request = confined.request();
    let mut first = request.split("\n## ").skip(1).take(2);
    (first
        .find_map(|body| body.strip_prefix("Check first"))
        .unwrap_or_default())
    .into()
}

#[test]
fn a_binding_that_misses_the_inputs_account_by_its_namespace_is_refused() {
    let subject = "{kind: ServiceAccount, name: widgets, namespace: myproject}";
    let no_account = FOREIGN.split_once("---").unwrap().1;
    for (input, named) in [
        (FOREIGN.to_owned(), "myproject/widgets"),
        (no_account.to_owned(), "myproject/widgets"),
        (FOREIGN.replace("myproject", "team"), "team/widgets"),
        (
            FOREIGN.replace("kind: ClusterRoleBinding", "kind: RoleBinding"),
            "myproject/widgets",
        ),
        (
            FOREIGN.replace(
                subject,
                "{kind: User, name: 'system:serviceaccount:x:widgets'}",
            ),
            "x/widgets",
        ),
    ] {
        let error = try_run(&input, &options()).unwrap_err().to_string();
        assert!(
            error.starts_with("in.yaml:")
                && error.contains(named)
                && error.contains("again for the namespace ops"),
            "{error}"
        );
    }
    let meant =
        FOREIGN.to_owned() + &document("v1", "ServiceAccount", "widgets, namespace: myproject", "");
    assert!(top(&run(&meant, |_| {})).contains("`serviceaccount:myproject/widgets`"));
}

#[test]
fn every_other_outside_subject_is_named_at_the_top_with_what_it_gets() {
    assert_eq!(top(&run(&operator(&[SECRETS]), |_| {})), "");
    for (subject, named) in [
        (
            "{kind: ServiceAccount, name: prometheus, namespace: monitoring}",
            "serviceaccount:monitoring/prometheus",
        ),
        (
            "{kind: ServiceAccount, name: neighbour, namespace: team}",
            "serviceaccount:team/neighbour",
        ),
        (
            "{kind: Group, name: 'system:authenticated'}",
            "group:system:authenticated",
        ),
        ("{kind: User, name: vendor}", "user:vendor"),
    ] {
        let add = |text: String| run(&text.replace(OWN, &format!("{OWN}, {subject}")), |_| {});
        let everywhere = add(operator(&[SECRETS]));
        let expected = format!(
            "`{named}` gets rights in `ops`, `team`. It **can read Secrets** in `ops`, `team`"
        );
        assert!(top(&everywhere).contains(&expected), "{}", top(&everywhere));
        assert!(
            render::summary(&everywhere.report)
                .iter()
                .any(|(_, line)| line.trim() == named)
        );
        let local = add(role("Role", "r", &[PODS]) + &binding("RoleBinding", "r", "Role/r"));
        assert!(top(&local).contains(&format!("`{named}` gets rights in `ops`.\n")));
    }
}

#[test]
fn a_namespace_that_the_tenant_does_not_administer_is_named_with_the_gain() {
    let request = |role| {
        let mut installer = Installer::assumed(&options().scope());
        installer.assumed = false;
        installer
            .rights
            .insert("team".into(), builtin::cluster_role(role).unwrap());
        top(&confine(read(&operator(&[SECRETS, PODS])), &options(), installer).unwrap())
    };
    let viewer = request("view");
    assert!(
        viewer.contains("does not administer `team`")
            && viewer.contains("in team:\n  list on secrets\n```"),
        "{viewer}"
    );
    assert!(request("edit").contains("binds no right there that the tenant lacks"));
    assert_eq!(request("admin"), "");
    assert!(
        top(&run(&operator(&[NODES]), |_| {}))
            .contains("Nobody has checked that the tenant administers `ops`, `team`")
    );
}

#[test]
fn an_input_cannot_have_another_installs_grant_deleted() {
    let input = binding(
        "ClusterRoleBinding",
        "'corral:grant:other:app'",
        "ClusterRole/view",
    );
    let request = run(&input, |_| {}).request();
    assert!(
        request.contains("corral:grant:other:app")
            && !request.contains("kubectl delete deployments")
    );
}

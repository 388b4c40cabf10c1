//! Random rules, judged by us and by the server's authorizer and escalation check.

use corral_rbac::{PolicyRule, Right, Rights, Target, builtin};
use corral_testkit::{Lab, User};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;

use super::RBAC;
use crate::samples::{requests, rule, seeded};

const HOLDERS: usize = 12;

fn draw<T>(strategy: impl Strategy<Value = T>, runner: &mut TestRunner) -> T {
    strategy.new_tree(runner).expect("a sample").current()
}

/// A user who may create ClusterRoles and holds some random rules, and all that the user holds.
fn holder(lab: &Lab, runner: &mut TestRunner) -> (User, Rights) {
    let mut rules = Rights::from_iter([Right::new(
        "create",
        "rbac.authorization.k8s.io",
        "clusterroles",
    )])
    .to_rules();
    // With `escalate`, which these wildcards include, the server would skip its check.
    let escalate = Right::new("escalate", "rbac.authorization.k8s.io", "clusterroles");
    let checked = rule().prop_filter("may escalate", move |rule| {
        !Rights::from_iter(rule.rights()).allows(&escalate)
    });
    rules.extend(draw(prop::collection::vec(checked, 3..7), runner));
    let user = lab.user();
    lab.grant_cluster(&user, &lab.role(json!(rules)));
    (user, Rights::from_rules(&rules).union(&builtin::everyone()))
}

fn server_allows(user: &User, request: &Right) -> bool {
    let spec = match &request.target {
        Target::Url(path) => json!({"nonResourceAttributes": {"verb": request.verb, "path": path}}),
        Target::Resource { group, name, .. } => json!({"resourceAttributes": {
            "verb": request.verb, "group": group, "name": name,
            "resource": request.base_resource(), "subresource": request.subresource(),
        }}),
    };
    let review = user.client.post(
        "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
        &json!({"spec": spec}),
    );
    review.ok()["status"]["allowed"] == true
}

fn server_lets_grant(user: &User, rule: &PolicyRule) -> bool {
    let role = json!({"metadata": {"name": "wanted"}, "rules": [rule]});
    let reply = user
        .client
        .post(&format!("{RBAC}/clusterroles?dryRun=All"), &role);
    assert!(
        reply.status == 201 || reply.text().contains("not currently held"),
        "{reply:?}"
    );
    reply.status == 201
}

/// Agreement means little unless both answers were common.
fn assert_mixed(answers: &[bool]) {
    let yes = answers.iter().filter(|answer| **answer).count();
    println!("{} answers agree, {yes} of them yes", answers.len());
    assert!(yes.min(answers.len() - yes) > answers.len() / 20);
}

#[test]
fn allows_agrees_with_the_authorizer() {
    let (mut runner, mut answers) = (TestRunner::new(seeded()), Vec::new());
    for _ in 0..HOLDERS {
        let (user, held) = holder(Lab::shared(), &mut runner);
        for request in requests() {
            assert_eq!(
                held.allows(&request),
                server_allows(&user, &request),
                "{request} under {:#?}",
                held.describe()
            );
            answers.push(held.allows(&request));
        }
    }
    assert_mixed(&answers);
}

#[test]
fn covers_agrees_with_the_escalation_check() {
    let (mut runner, mut answers) = (TestRunner::new(seeded()), Vec::new());
    for _ in 0..HOLDERS {
        let (user, held) = holder(Lab::shared(), &mut runner);
        for drawn in draw(prop::collection::vec(rule(), 40), &mut runner) {
            let narrowed = Rights::from_iter(drawn.rights())
                .intersect(&held)
                .to_rules();
            for wanted in narrowed.into_iter().take(1).chain([drawn]) {
                let covered = held.covers_all(&wanted.rights().into_iter().collect());
                assert_eq!(
                    covered,
                    server_lets_grant(&user, &wanted),
                    "{wanted:?} under {:#?}",
                    held.describe()
                );
                answers.push(covered);
            }
        }
    }
    assert_mixed(&answers);
}

#[test]
fn deleting_a_collection_of_secrets_returns_their_contents() {
    let lab = Lab::shared();
    let (user, namespace) = (lab.user(), lab.namespace("leak"));
    let secrets = format!("/api/v1/namespaces/{namespace}/secrets");
    let secret = json!({"metadata": {"name": "key"}, "data": {"key": "b3Blbg=="}});
    lab.admin().post(&secrets, &secret).ok();
    let rules = Rights::from_iter([Right::new("deletecollection", "", "secrets")]).to_rules();
    lab.grant(&user, &namespace, &lab.role(json!(rules)));
    let deleted = user.client.delete(&format!("{secrets}?dryRun=All")).ok();
    assert_eq!(deleted["items"][0]["data"], secret["data"]);
}

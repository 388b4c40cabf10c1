//! An install confined by glob or selector.

mod on_node;

use corral_testkit::{Lab, eventually_eq, unique};
use serde_json::{Value, json};

use super::tenant::Tenant;

fn namespace(lab: &Lab, name: &str, labels: &Value) {
    let admin = lab.admin();
    let object = json!({"metadata": {"name": name, "labels": labels}});
    admin.post("/api/v1/namespaces", &object).ok();
    let secret = json!({"metadata": {"name": "marker"}});
    admin
        .post(&format!("/api/v1/namespaces/{name}/secrets"), &secret)
        .ok();
}

#[test]
fn a_tenant_who_can_label_a_namespace_is_pointed_out() {
    let tenant = Tenant::new();
    Lab::shared().grant(&tenant.user, &tenant.home, "cluster-admin");
    tenant
        .confine_to("*", &["--namespace-selector=tier=web"])
        .success();
    let warning = format!("so can change the scope.\n  - `{}`", tenant.home);
    assert!(tenant.file("request.md").contains(&warning));
}

#[test]
fn a_tenant_who_got_to_grants_namespace_first_is_pointed_out() {
    let (lab, tenant) = (Lab::shared(), Tenant::new());
    let grants = format!("kube-corral-{}", tenant.home);
    lab.create_namespace(&grants);
    lab.grant(&tenant.user, &grants, "edit");
    tenant.confine_to("team-*", &[]).success();
    assert!(tenant.file("request.md").contains("could take its token"));
}

#[test]
fn an_admission_policy_reaches_exactly_the_scope() {
    let (mut tenant, family) = (Tenant::new(), unique("policed"));
    let version = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]});
    let check = json!({"expression": format!("object.metadata.name != '{family}'")});
    let policy = json!({"apiVersion": version, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": family}, "spec": {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}});
    let binding = json!({"apiVersion": version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": family}, "spec": {"policyName": family, "validationActions": ["Deny"]}});
    tenant.chart += &format!("---\n{policy}\n---\n{binding}\n");
    let [inside, skipped, unlabelled] =
        ["in", "old", "bare"].map(|suffix| format!("{family}-{suffix}"));
    let unmatched = unique("unmatched");
    for name in [&inside, &skipped, &unmatched] {
        namespace(tenant.lab, name, &json!({"family": family}));
    }
    namespace(tenant.lab, &unlabelled, &json!({}));
    let flags = [
        format!("--skip-namespaces={skipped}"),
        format!("--namespace-selector=family={family}"),
    ];
    tenant
        .confine_to(&format!("{family}-*"), &[&flags[0], &flags[1], "--strict"])
        .success();
    tenant.install();
    let is_refused = |namespace: &str| {
        let path = format!("/api/v1/namespaces/{namespace}/configmaps?dryRun=All");
        let map = json!({"metadata": {"name": family}});
        Lab::shared().admin().post(&path, &map).status != 201
    };
    for name in [&inside, &tenant.home] {
        eventually_eq("the policy", || is_refused(name), true);
    }
    assert!(!is_refused(&skipped) && !is_refused(&unlabelled) && !is_refused(&unmatched));
}

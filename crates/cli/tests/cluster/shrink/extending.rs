//! From a wildcard to a small role that grows by aggregation, judged by the server's answers.

use std::{fs, path::Path, process::Command};

use corral_manifest::{csv, yaml};
use corral_testkit::{Lab, User, eventually_eq, run, scratch_dir, scratch_file, unique};
use serde_json::json;

use super::site::{self, BUNDLE, CSV, RULES};
use crate::tenant::BINARY;

/// Three namespaces, each with a Deployment and a ScaledObject named `web`.
struct Cluster {
    home: String,
    team: String,
    other: String,
    /// The ScaledObjects' API group.
    group: String,
}

impl Cluster {
    fn new() -> Self {
        let (lab, group) = (Lab::shared(), format!("{}.test", unique("scaling")));
        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        let crd = json!({"metadata": {"name": format!("scaledobjects.{group}")}, "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"plural": "scaledobjects", "kind": "ScaledObject"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        }});
        let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        lab.admin().post(crds, &crd).ok();
        let object = json!({"apiVersion": format!("{group}/v1"), "kind": "ScaledObject", "metadata": {"name": "web"}});
        let [home, team, other] = ["home", "team", "other"].map(|prefix| {
            let namespace = lab.namespace(prefix);
            lab.create_deployment(&namespace, "web");
            let path = format!("/apis/{group}/v1/namespaces/{namespace}/scaledobjects");
            eventually_eq("the CRD", || lab.admin().post(&path, &object).status, 201);
            namespace
        });
        Self {
            home,
            team,
            other,
            group,
        }
    }

    /// The answers to a patch of the Deployment and of the ScaledObject.
    fn patches(&self, account: &User, namespace: &str) -> [u16; 2] {
        let patch = json!({"metadata": {"labels": {"asleep": "true"}}});
        [("apps", "deployments"), (&self.group, "scaledobjects")].map(|(group, resource)| {
            let path = format!("/apis/{group}/v1/namespaces/{namespace}/{resource}/web");
            account.client.patch(&path, &patch).status
        })
    }

    /// Requires Deployments alone, then both after `extend`: in the scope, and outside it only if
    /// `everywhere`.
    fn assert_extensible(&self, everywhere: bool) {
        let account = Lab::shared().service_account(&self.home, "sleeper");
        let expect = |answers: [u16; 2]| {
            let outside = if everywhere { answers } else { [403, 403] };
            for (namespace, expected) in [
                (&self.home, answers),
                (&self.team, answers),
                (&self.other, outside),
            ] {
                eventually_eq(namespace, || self.patches(&account, namespace), expected);
            }
        };
        expect([200, 403]);
        assert_eq!(account.client.get("/api/v1/secrets").status, 403);
        site::apply(&self.extension(&["--verbs", "get,patch"]));
        expect([200, 200]);
    }

    /// What `extend` prints for the ScaledObjects.
    fn extension(&self, flags: &[&str]) -> String {
        let mut extend = Command::new(BINARY);
        extend.args(["extend", &format!("corral:{}:sleeper:aggregate", self.home)]);
        extend.args(["--resources", &format!("scaledobjects.{}", self.group)]);
        run(extend.args(flags)).success()
    }

    /// The sample operator as plain manifests.
    fn plain(&self) -> String {
        let mut objects = site::read(&Path::new(BUNDLE).join(CSV));
        objects[0].edit(|value| value["metadata"]["name"] = self.home.as_str().into());
        yaml::write(&csv::unfold(&objects, &self.home, csv::Mode::OwnNamespace).unwrap())
    }
}

#[test]
fn a_bundle_that_asks_for_everything_is_flagged_narrowed_and_then_extended() {
    let flagged = |paths: &[&Path]| {
        let audit = run(Command::new(BINARY).arg("audit").args(paths));
        assert_eq!(audit.status.code(), Some(1), "{}", audit.stderr);
        audit.stdout.contains("[wildcards]")
    };
    assert!(flagged(&[Path::new(BUNDLE)]));
    for everywhere in [true, false] {
        let cluster = Cluster::new();
        let scope = format!("--namespaces={}", cluster.team);
        let reach = if everywhere { "--cluster-wide" } else { &scope };
        let out = site::confined(&cluster.home, &["--rules", RULES, "--aggregate", reach]);
        assert!(!flagged(&[&out.join("bundle"), &out.join("admin.yaml")]));
        site::install(Lab::shared(), &out, &cluster.home);
        cluster.assert_extensible(everywhere);
    }
}

#[test]
fn a_running_wildcard_install_is_narrowed_by_following_the_request() {
    for everywhere in [true, false] {
        let (cluster, out) = (Cluster::new(), scratch_dir());
        site::apply(&cluster.plain());
        let account = Lab::shared().service_account(&cluster.home, "sleeper");
        let outside = || cluster.patches(&account, &cluster.other);
        eventually_eq("the wildcard", outside, [200, 200]);

        let input = scratch_file("install.yaml", cluster.plain());
        let scope = format!("--namespaces={}", cluster.team);
        let reach = if everywhere { "--cluster-wide" } else { &scope };
        let flags = ["--rules", RULES, "--aggregate", reach];
        site::confine(&input, &cluster.home, &out, &flags).success();
        let file = |name| fs::read_to_string(out.join(name)).unwrap();
        assert_eq!(file("tenant.yaml").contains("initContainers"), !everywhere);
        site::apply(&(file("admin.yaml") + &file("tenant.yaml")));
        let script =
            corral_testkit::shell_blocks(&file("request.md"), "If it is already installed");
        Lab::shared().admin().paste(&script, &out).success();
        cluster.assert_extensible(everywhere);
    }
}

#[test]
fn a_second_extension_for_a_resource_adds_to_the_first() {
    let cluster = Cluster::new();
    let scope = format!("--namespaces={}", cluster.team);
    let out = site::confined(&cluster.home, &["--rules", RULES, "--aggregate", &scope]);
    site::install(Lab::shared(), &out, &cluster.home);
    for flags in [
        &["--verbs=patch"][..],
        &["--verbs=get", "--resource-names=web"],
        &["--verbs=get", "--resource-names=absent"],
    ] {
        site::apply(&cluster.extension(flags));
    }
    let account = Lab::shared().service_account(&cluster.home, "sleeper");
    let (group, team) = (&cluster.group, &cluster.team);
    let get = |name| {
        let path = format!("/apis/{group}/v1/namespaces/{team}/scaledobjects/{name}");
        account.client.get(&path).status
    };
    eventually_eq("the last extension", || get("absent"), 404);
    assert_eq!([get("web"), get("other")], [200, 403]);
    assert_eq!(cluster.patches(&account, team), [200, 200]);

    // The same rights give the same role, so that a second run can delete it.
    let name = |verbs| {
        let role = yaml::read("output", cluster.extension(&[verbs]).as_bytes()).unwrap();
        role[0].name().to_owned()
    };
    assert_eq!(name("--verbs=get,patch"), name("--verbs=patch,get,get"));
}

//! A namespace admin with her own copy of the sample operator.

use std::{fs, path::PathBuf};

use corral_testkit::{
    Client, Lab, Output, User, eventually, run, scratch_dir, scratch_file, unique,
};
use serde_json::json;

use crate::tenant::BINARY;

pub(super) const SAMPLE: &str = include_str!("../../fixtures/widget-operator.yaml");

pub(super) struct Tenant {
    pub(super) user: User,
    /// The namespace that she installs into.
    pub(super) home: String,
    /// Her other namespace.
    pub(super) team: String,
    /// The API group of the operator's Widgets.
    pub(super) group: String,
    /// The install, with cluster-scoped names that no other test has.
    pub(super) chart: String,
    pub(super) out: PathBuf,
}

impl Tenant {
    pub(super) fn new() -> Self {
        Self::sharing(&format!("{}.test", unique("widgets")))
    }

    /// A tenant whose Widgets are in `group`.
    pub(super) fn sharing(group: &str) -> Self {
        let lab = Lab::shared();
        let (user, home, team) = (lab.user(), lab.namespace("home"), lab.namespace("team"));
        lab.grant(&user, &home, "admin");
        lab.grant(&user, &team, "admin");
        let chart = SAMPLE
            .replace("example.com", group)
            .replace("namespace: ops", &format!("namespace: {home}"))
            .replace("widget-operator", &home);
        Self {
            user,
            home,
            team,
            group: group.into(),
            chart,
            out: scratch_dir(),
        }
    }

    /// Confines her chart to both of her namespaces.
    pub(super) fn confine(&self, flags: &[&str]) -> Output {
        self.confine_to(&self.team, flags)
    }

    pub(super) fn confine_to(&self, namespaces: &str, flags: &[&str]) -> Output {
        let mut command = self.user.client.command(BINARY);
        command
            .arg("confine")
            .arg(scratch_file("chart.yaml", &self.chart));
        command.args([
            "-n",
            &self.home,
            "--namespaces",
            namespaces,
            "--image",
            "corral",
        ]);
        run(command.arg("--out").arg(&self.out).args(flags))
    }

    pub(super) fn file(&self, name: &str) -> String {
        fs::read_to_string(self.out.join(name)).unwrap_or_default()
    }

    /// The admin applies her part, if there is one, and the tenant hers.
    pub(super) fn install(&self) {
        let apply = |client: &Client, name| {
            client.kubectl(&["apply", "-f", &self.out.join(name).to_string_lossy()])
        };
        if self.out.join("admin.yaml").exists() {
            apply(Lab::shared().admin(), "admin.yaml").success();
        }
        // The server's authorizer hears of new roles a moment after they are stored.
        eventually("the tenant's part applies", || {
            let output = apply(&self.user.client, "tenant.yaml");
            eprint!("{}", output.stderr);
            output.status.success().then_some(())
        });
    }

    /// Whether her operator may list `resource` in `namespace`, which is empty for everywhere.
    pub(super) fn operator_lists(&self, resource: &str, namespace: &str) -> bool {
        let group = if resource == "widgets" {
            &self.group
        } else {
            ""
        };
        let spec = json!({
            "user": format!("system:serviceaccount:{0}:{0}", self.home),
            "resourceAttributes": {"verb": "list", "group": group, "resource": resource, "namespace": namespace},
        });
        let review = Lab::shared().admin().post(
            "/apis/authorization.k8s.io/v1/subjectaccessreviews",
            &json!({"spec": spec}),
        );
        review.ok()["status"]["allowed"] == true
    }

    /// Waits until the operator may list `resource` in her namespaces, and requires that it may
    /// not elsewhere.
    pub(super) fn assert_confined(&self, resource: &str) {
        for namespace in [&self.home, &self.team] {
            eventually("the right holds in the scope", || {
                self.operator_lists(resource, namespace).then_some(())
            });
        }
        assert!(!self.operator_lists(resource, "default") && !self.operator_lists(resource, ""));
    }

    /// Runs the lines of `request.md` that start with `kubectl VERB`, as the admin.
    pub(super) fn follow_request(&self, verb: &str) -> String {
        let request = self.file("request.md").replace('\'', "");
        let commands = request
            .lines()
            .filter_map(|line| line.strip_prefix("kubectl "))
            .filter(|line| line.starts_with(verb));
        commands
            .map(|line| {
                Lab::shared()
                    .admin()
                    .kubectl(&line.split(' ').collect::<Vec<_>>())
                    .success()
            })
            .collect()
    }
}

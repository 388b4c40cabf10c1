//! A family of namespaces, and a service account outside it that may run one grant.

use std::process::Command;

use corral_testkit::{Client, Lab, Output, Process, User, eventually_eq, objects_in, run, unique};
use serde_json::{Value, json};

use crate::tenant::BINARY;

const GROUP: &str = "rbac.authorization.k8s.io";
pub(super) const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

pub(super) struct Site {
    /// What the names of its namespaces start with, and the grant's `--name`.
    pub(super) family: String,
    pub(super) role: String,
    pub(super) grantee: User,
    pub(super) account: User,
    /// The account's namespace.
    pub(super) own_namespace: String,
}

impl Site {
    /// A site with the namespaces `a` and `b`.
    pub(super) fn new() -> Self {
        let lab = Lab::shared();
        let own_namespace = lab.namespace("own");
        let site = Self {
            family: unique("grant"),
            role: lab.reader_role(&["configmaps"]),
            grantee: lab.user(),
            account: lab.service_account(&own_namespace, "account"),
            own_namespace,
        };
        let rules = json!([
            {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list", "watch"]},
            {"apiGroups": [GROUP], "resources": ["rolebindings"], "verbs": ["create"]},
            {
                "apiGroups": [GROUP], "resources": ["rolebindings"], "resourceNames": [site.binding_name()],
                "verbs": ["list", "watch", "update", "delete"],
            },
        ]);
        lab.grant_cluster(&site.account, &lab.role(rules));
        site.let_bind(&site.role);
        site.add("a");
        site.add("b");
        site
    }

    pub(super) fn let_bind(&self, role: &str) {
        let rule = json!({"apiGroups": [GROUP], "resources": ["clusterroles"], "resourceNames": [role], "verbs": ["bind"]});
        Lab::shared().grant_cluster(&self.account, &Lab::shared().role(json!([rule])));
    }

    pub(super) fn namespace(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.family)
    }

    pub(super) fn add(&self, suffix: &str) {
        Lab::shared().create_namespace(&self.namespace(suffix));
    }

    pub(super) fn binding_name(&self) -> String {
        format!("corral:grant:{}", self.family)
    }

    pub(super) fn bindings(&self, suffix: &str) -> String {
        format!("{RBAC}/namespaces/{}/rolebindings", self.namespace(suffix))
    }

    pub(super) fn binding(&self, suffix: &str) -> String {
        format!("{}/{}", self.bindings(suffix), self.binding_name())
    }

    pub(super) fn edit(&self, suffix: &str, patch: &Value) {
        admin().patch(&self.binding(suffix), patch).ok();
    }

    /// The command without a role or a name. `@` in an argument stands for the family.
    pub(super) fn bare(&self, client: &Client, args: &[&str]) -> Command {
        let mut command = client.command(BINARY);
        command.args(["grant", "--to", &format!("user:{}", self.grantee.name)]);
        command.args(args.iter().map(|arg| arg.replace('@', &self.family)));
        command
    }

    pub(super) fn command(&self, client: &Client, args: &[&str]) -> Command {
        let fixed = ["--name=@", "--cluster-role", &self.role];
        self.bare(client, &[&fixed, args].concat())
    }

    pub(super) fn grant(&self, args: &[&str]) -> Output {
        run(&self.command(&self.account.client, args))
    }

    pub(super) fn watch(&self, client: &Client, args: &[&str]) -> Process {
        Process::spawn(self.command(client, args).arg("--watch"))
    }

    /// The suffixes of the namespaces that hold a binding of the grant's name.
    pub(super) fn bound(&self) -> Vec<String> {
        let name = self.binding_name();
        let list = admin().get(&format!(
            "{RBAC}/rolebindings?fieldSelector=metadata.name={name}"
        ));
        let keys = objects_in(&list.ok()).into_iter();
        keys.map(|key| {
            key.replace(&format!("/{name}"), "")
                .replace(&self.namespace(""), "")
        })
        .collect()
    }

    #[track_caller]
    pub(super) fn await_bound(&self, suffixes: &[&str]) {
        eventually_eq("the bindings", || self.bound(), suffixes);
    }

    #[track_caller]
    pub(super) fn await_reads(&self, suffix: &str, status: u16) {
        let path = crate::tenant::maps(&self.namespace(suffix));
        eventually_eq(
            "the right",
            || self.grantee.client.get(&path).status,
            status,
        );
    }
}

pub(super) fn admin() -> &'static Client {
    Lab::shared().admin()
}

#[track_caller]
pub(super) fn assert_fails(output: &Output, message: &str) {
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    assert!(output.stderr.contains(message), "{output:?}");
}

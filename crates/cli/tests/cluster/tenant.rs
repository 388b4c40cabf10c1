//! The usual subject of a test: a user with rights in a few namespaces and nowhere else.

use std::process::Command;

use corral_testkit::{Client, Front, Lab, Proxy, User};
use serde_json::{Value, json};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_kube-corral");
pub(crate) const SKIP: &str = "--on-forbidden=skip";
pub(crate) const ALL_MAPS: &str = "/api/v1/configmaps";

pub(crate) struct Tenant<'a> {
    pub(crate) lab: &'a Lab,
    pub(crate) user: User,
    /// Where the user holds `edit`, in order.
    pub(crate) namespaces: Vec<String>,
    /// Someone else's namespace, which holds a ConfigMap.
    pub(crate) outside: String,
}

impl<'a> Tenant<'a> {
    /// A tenant of the shared lab, with `count` namespaces.
    pub(crate) fn new(count: usize) -> Self {
        Self::of(Lab::shared(), Lab::shared().user(), count)
    }

    pub(crate) fn of(lab: &'a Lab, user: User, count: usize) -> Self {
        let namespaces: Vec<String> = (0..count).map(|_| lab.namespace("team")).collect();
        let tenant = Self {
            lab,
            user,
            namespaces,
            outside: lab.namespace("outside"),
        };
        tenant.grant_everywhere("edit");
        tenant.write_in(&tenant.outside, "theirs");
        tenant
    }

    /// Binds `role` in each of the tenant's namespaces.
    pub(crate) fn grant_everywhere(&self, role: &str) {
        for namespace in &self.namespaces {
            self.lab.grant(&self.user, namespace, role);
        }
    }

    /// The value for `--namespaces`.
    pub(crate) fn scope(&self) -> String {
        self.namespaces.join(",")
    }

    /// A proxy for the tenant's namespaces.
    #[track_caller]
    pub(crate) fn proxy(&self, args: &[&str]) -> Proxy {
        self.proxy_as(&self.user.client, args)
    }

    /// The same, with a front between it and the API server.
    #[track_caller]
    pub(crate) fn proxy_behind_front(&self, args: &[&str]) -> (Proxy, Front) {
        let front = Front::start(self.lab.endpoint());
        (
            self.proxy_as(&self.user.client.at(front.endpoint()), args),
            front,
        )
    }

    #[track_caller]
    pub(crate) fn proxy_as(&self, upstream: &Client, args: &[&str]) -> Proxy {
        Proxy::start(
            BINARY,
            upstream,
            &[&["--namespaces", &self.scope()], args].concat(),
        )
    }

    /// `kube-corral run --namespaces … --`, for a command to be added.
    pub(crate) fn run(&self) -> Command {
        let mut command = self.user.client.command(BINARY);
        command.args(["run", "--namespaces", &self.scope(), "--"]);
        command
    }

    /// Creates or changes a ConfigMap in the tenant's `index`th namespace; returns its version.
    pub(crate) fn write(&self, index: usize, name: &str) -> String {
        self.write_in(&self.namespaces[index], name)
    }

    pub(crate) fn write_in(&self, namespace: &str, name: &str) -> String {
        let data = json!({"stamp": corral_testkit::unique("write")});
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
        let path = format!("{}/{name}?fieldManager=test", maps(namespace));
        let request = self.lab.admin().request("PATCH", &path);
        version(
            &request
                .body("application/apply-patch+yaml", object.to_string())
                .send()
                .ok(),
        )
    }

    /// Writes `name` in every namespace of the tenant's, and returns the keys in list order.
    pub(crate) fn write_everywhere(&self, name: &str) -> Vec<String> {
        let write = |index| {
            self.write(index, name);
            self.key(index, name)
        };
        (0..self.namespaces.len()).map(write).collect()
    }

    /// `namespace/name`.
    pub(crate) fn key(&self, index: usize, name: &str) -> String {
        format!("{}/{name}", self.namespaces[index])
    }
}

/// The path of one namespace's ConfigMaps.
pub(crate) fn maps(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/configmaps")
}

/// The resource version of an object or a list.
#[track_caller]
pub(crate) fn version(object: &Value) -> String {
    object["metadata"]["resourceVersion"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// A watch of `path` from its present version.
pub(crate) fn from_now(client: &Client, path: &str) -> String {
    watch_from(path, &version(&client.get(path).ok()))
}

pub(crate) fn watch_from(path: &str, version: &str) -> String {
    format!("{path}?watch=true&resourceVersion={version}")
}

/// A streaming list of `path`.
pub(crate) fn streaming(path: &str) -> String {
    format!(
        "{path}?watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true"
    )
}

/// Asserts that a watch's event is the 410 that makes a client list again.
#[track_caller]
pub(crate) fn assert_gone(event: &Value) {
    assert_eq!(
        (&event["type"], &event["object"]["code"]),
        (&json!("ERROR"), &json!(410)),
        "{event}"
    );
}

/// Checks that a watch's `event` is of this type, and about the object with this key.
#[track_caller]
pub(crate) fn assert_change(event: &serde_json::Value, kind: &str, key: &str) {
    assert_eq!(event["type"], kind, "{event}");
    assert_eq!(corral_testkit::object_key(&event["object"]), key);
}

/// Applies the `tenant.yaml` in `out`. The server's authorizer hears of new roles a moment after they are stored.
pub(crate) fn apply_tenant_file(client: &Client, out: &std::path::Path) {
    corral_testkit::eventually("the tenant's part applies", || {
        let output = client.paste("kubectl apply -f tenant.yaml", out);
        eprint!("{}", output.stderr);
        output.status.success().then_some(())
    });
}

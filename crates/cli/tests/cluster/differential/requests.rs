//! Every kind of request gets the answer that a caller who holds the same rules cluster-wide gets.

use corral_testkit::{Client, Proxy, eventually_eq, objects_in, unique};
use serde_json::{Value, json};

use crate::encodings::{JSON, next_events};
use crate::tenant::{ALL_MAPS, SKIP, Tenant, assert_change, from_now, streaming};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const CLASSES: &str = "/apis/scheduling.k8s.io/v1/priorityclasses";
const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
const SHOWN: &str = "system-node-critical";

/// One set of rules, held by a tenant behind a proxy and by `holder` cluster-wide.
struct Pair {
    tenant: Tenant<'static>,
    proxy: Proxy,
    holder: Client,
}

impl Pair {
    /// Of the cluster-scoped kinds in `rules`, the tenant may read one PriorityClass and nothing else.
    fn new(rules: Value) -> Self {
        let mut tenant = Tenant::new(0);
        let (lab, holder) = (tenant.lab, tenant.lab.user());
        lab.install_widgets();
        tenant.namespaces = [(); 2].map(|()| lab.namespace("team")).into();
        let role = lab.role(rules);
        tenant.grant_everywhere(&role);
        lab.grant_cluster(&holder, &role);
        let by_name = json!([{
            "apiGroups": ["scheduling.k8s.io"], "resources": ["priorityclasses"],
            "resourceNames": [SHOWN], "verbs": ["get", "list", "watch"],
        }]);
        lab.grant_cluster(&tenant.user, &lab.role(by_name));
        let proxy = tenant.proxy(&[
            &format!("--cluster-resource=priorityclasses=names:{SHOWN}"),
            "--cluster-resource=crds=derive",
            "--cluster-resource=nodes=empty",
        ]);
        Self {
            tenant,
            proxy,
            holder: holder.client,
        }
    }

    fn with_every_right() -> Self {
        Self::new(json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]))
    }

    /// Makes the request `line` as both, requires one outcome, and returns its status. No write is stored.
    #[track_caller]
    fn compare(&self, line: &str, body: &Value) -> u16 {
        let (method, path) = line.split_once(' ').unwrap();
        let [ours, theirs] = [&self.proxy.client, &self.holder].map(|client| {
            let request = match method {
                "GET" => client.request(method, path),
                _ => client.request(method, &format!("{path}?dryRun=All")),
            };
            let reply = match method {
                "GET" | "DELETE" => request.send(),
                "PATCH" => (request.body("application/merge-patch+json", body.to_string())).send(),
                _ => request.body(JSON, body.to_string()).send(),
            };
            let objects = (reply.status == 200).then(|| objects_in(&reply.json()));
            (reply.status, objects)
        });
        assert_eq!(ours, theirs, "{line}");
        ours.0
    }
}

#[test]
fn a_request_that_the_server_has_no_handler_for_fails_in_the_same_way() {
    let pair = Pair::with_every_right();
    let widgets = "/apis/lab.example.com/v1/widgets";
    let tokens = "/apis/authentication.k8s.io/v1/tokenreviews";
    let mut lines = Vec::from(
        [
            "GET /api/v1/componentstatuses?watch=true",
            "GET /api/v1/watch/componentstatuses",
            "DELETE /api/v1/componentstatuses",
            "DELETE /api/v1/componentstatuses/a",
            "DELETE /api/v1/namespaces",
            "GET /api/v1/bindings",
            "GET /api/v1/bindings?watch=true",
            "GET /api/v1/watch/pods/a",
            "GET /apis/absent.example.com/v1/things",
            "GET /apis/absent.example.com/v1/things?watch=true",
            "GET /apis/absent.example.com/v1/things/a",
            "POST /apis/absent.example.com/v1/things",
            "GET /apis/lab.example.com/v9/widgets",
            "GET /apis/apps/v1/things",
        ]
        .map(String::from),
    );
    lines.extend([
        format!("GET {tokens}"),
        format!("GET {tokens}?watch=true"),
        format!("GET {tokens}/a"),
        format!("PUT {CLASSES}"),
        format!("POST {CLASSES}/a"),
        format!("GET {CRDS}/things.absent.example.com"),
    ]);
    for all in [ALL_MAPS, widgets] {
        lines.extend(["POST", "PUT", "PATCH", "DELETE"].map(|method| format!("{method} {all}")));
        lines.extend(["GET", "PUT", "DELETE"].map(|method| format!("{method} {all}/a")));
    }
    let statuses = Vec::from_iter(lines.iter().map(|line| pair.compare(line, &json!({}))));
    assert!(statuses.contains(&404) && statuses.contains(&405));
    assert!(statuses.iter().all(|status| matches!(status, 404 | 405)));
    for line in ["GET /api/v1/persistentvolumes", "DELETE /api/v1/nodes/a"] {
        let (method, path) = line.split_once(' ').unwrap();
        assert_eq!(pair.proxy.client.request(method, path).send().status, 403);
    }
}

#[test]
fn each_verb_inside_the_scope_has_the_same_outcome() {
    let pair = Pair::with_every_right();
    let namespace = &pair.tenant.namespaces[0];
    for (root, plural, kind) in [
        ("/api/v1", "configmaps", "ConfigMap"),
        ("/apis/lab.example.com/v1", "widgets", "Widget"),
        ("/apis/absent.example.com/v1", "things", "Thing"),
    ] {
        let all = format!("{root}/namespaces/{namespace}/{plural}");
        let api_version = root.splitn(3, '/').last();
        let object = |name| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": {"a": "b"}}});
        let is_installed = pair.holder.post(&all, &object("there")).status == 201;
        assert_eq!(is_installed, kind != "Thing");
        for name in ["there", "absent"] {
            for method in ["GET", "PUT", "PATCH", "DELETE"] {
                pair.compare(&format!("{method} {all}/{name}"), &object(name));
            }
            pair.compare(&format!("POST {all}"), &object(name));
        }
        pair.compare(&format!("GET {all}?labelSelector=a"), &Value::Null);
        pair.compare(&format!("DELETE {all}"), &Value::Null);
    }
}

#[test]
fn a_selector_that_matches_nothing_gives_an_empty_list_and_a_quiet_watch() {
    let pair = Pair::with_every_right();
    let all = [
        ALL_MAPS,
        "/api/v1/namespaces",
        "/api/v1/nodes",
        CLASSES,
        CRDS,
    ];
    // The server sorts a selector's terms, so a name on either side of the view's own is tried.
    let selectors = [
        "fieldSelector=metadata.name=a-nothing",
        "fieldSelector=metadata.name=z-nothing",
        "labelSelector=nothing",
    ];
    let by_namespace = (ALL_MAPS, "fieldSelector=metadata.namespace=nothing");
    let cases = all
        .iter()
        .flat_map(|&all| selectors.map(|selector| (all, selector)));
    for (all, selector) in cases.chain([by_namespace]) {
        let line = format!("GET {all}?{selector}");
        assert_eq!(pair.compare(&line, &Value::Null), 200);
        let mut stream = (pair.proxy.client).watch(&format!("{}&{selector}", streaming(all)));
        assert_eq!(stream.next().unwrap()["type"], "BOOKMARK", "{line}");
        let resumed = format!("{}&{selector}", from_now(&pair.proxy.client, all));
        drop(pair.proxy.client.watch(&resumed));
    }
}

#[test]
fn a_selected_namespace_that_is_left_out_is_empty_until_it_can_be_read() {
    let tenant = Tenant::new(1);
    let (lab, late) = (tenant.lab, tenant.lab.namespace("late"));
    let name = unique("map");
    tenant.write_in(&late, &name);
    let proxy = tenant.proxy(&["--namespaces", &late, SKIP, "--recheck-interval=100ms"]);
    let selector = format!("fieldSelector=metadata.namespace={late},metadata.name={name}");
    let list = || proxy.client.get(&format!("{ALL_MAPS}?{selector}"));
    let empty = list();
    assert_eq!(objects_in(&empty.ok()), [""; 0]);
    assert!(empty.header("warning").contains(&late));
    let version = crate::tenant::version(&empty.ok());
    let mut watch = (proxy.client).watch(&format!(
        "{ALL_MAPS}?watch=true&resourceVersion={version}&{selector}"
    ));
    tenant.write(0, &name);
    lab.grant(&tenant.user, &late, "view");
    let key = format!("{late}/{name}");
    assert_change(&watch.change(), "ADDED", &key);
    eventually_eq("the list", || objects_in(&list().ok()), [&*key]);
    tenant.write_in(&late, &name);
    assert_eq!(next_events(&mut watch, 1), [format!("MODIFIED {key}")]);
}

#[test]
fn a_cluster_wide_review_of_a_namespaced_kind_has_the_same_answer() {
    let rule = |group, resources: &[&str], verbs: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
    let mut named = rule("", &["secrets"], &["get", "update", "list"]);
    named["resourceNames"] = json!(["one"]);
    let pair = Pair::new(json!([
        rule("", &["configmaps", "pods/log"], &["get", "list", "watch"]),
        rule("", &["namespaces"], &["get", "list", "watch"]),
        rule("", &["pods"], &["create", "deletecollection"]),
        rule("lab.example.com", &["widgets"], &["*"]),
        rule("lab.example.com", &["widgets/status"], &["update", "use"]),
        rule("absent.example.com", &["things"], &["list", "patch"]),
        named,
    ]));
    let verbs = "get list watch create update patch delete deletecollection use *";
    let mut allowed = 0;
    for (group, resource, subresource, name) in [
        ("", "configmaps", "", ""),
        ("", "namespaces", "", ""),
        ("", "pods", "", ""),
        ("", "pods", "log", ""),
        ("", "secrets", "", ""),
        ("", "secrets", "", "one"),
        ("lab.example.com", "widgets", "", ""),
        ("lab.example.com", "widgets", "status", ""),
        ("absent.example.com", "things", "", ""),
    ] {
        for verb in verbs.split(' ') {
            let asked = json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "name": name});
            let review = json!({"spec": {"resourceAttributes": asked}});
            let [ours, theirs] = [&pair.proxy.client, &pair.holder]
                .map(|client| client.post(REVIEWS, &review).ok()["status"]["allowed"] == true);
            assert_eq!(ours, theirs, "{asked}");
            allowed += usize::from(ours);
        }
    }
    assert_eq!(allowed, 28);
}

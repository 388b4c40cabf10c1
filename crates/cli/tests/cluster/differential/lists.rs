//! For generated requests, our list is byte for byte the admin's own, filtered to the scope.

use corral_testkit::{Client, Lab, Proxy};
use fastrand::Rng;
use serde_json::json;

use crate::encodings::{ACCEPTS, PROTOBUF, fetch, field, fields, page, unwrapped};
use crate::tenant::{BINARY, version, watch_from};

/// `a-b/…` sorts before `a/…`, which sorts before `a0/…`. `empty` never holds anything.
const SCOPE: [&str; 5] = ["a", "a-b", "a0", "z", "empty"];
const WRITTEN: [&str; 5] = ["a", "a-b", "a0", "z", "outside"];
const NOT_OURS: [&str; 2] = ["outside", "kube-system"];
const RESOURCES: [Resource; 2] = [
    Resource {
        root: "/api/v1",
        plural: "configmaps",
        api_version: "v1",
        kind: "ConfigMap",
    },
    Resource {
        root: "/apis/lab.example.com/v1",
        plural: "widgets",
        api_version: "lab.example.com/v1",
        kind: "Widget",
    },
];
const LABEL_SELECTORS: [&str; 6] = ["", "", "tier%3D0", "tier!%3D1", "tier+in+(1,2)", "nothing"];
const FIELD_SELECTORS: [&str; 7] = [
    "",
    "",
    "",
    "metadata.name%3Dn-1",
    "metadata.namespace%3Da",
    "metadata.namespace!%3Da-b",
    "metadata.namespace%3Doutside",
];

struct Resource {
    root: &'static str,
    plural: &'static str,
    api_version: &'static str,
    kind: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum At {
    Latest,
    Any,
    NotOlderThan(u64),
    Exact(u64),
    /// A version with no match: exact with a limit, otherwise not older.
    Bare(u64),
}

#[derive(Clone, Debug)]
struct Case {
    path: String,
    accept: &'static str,
    extra: &'static str,
    labels: &'static str,
    fields: String,
    limit: usize,
    at: At,
}

#[test]
fn generated_lists_equal_the_admins_own() {
    let seed = std::env::var("CORRAL_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut rng = Rng::with_seed(seed);
    let (lab, proxy) = set_up();
    let mut versions: Vec<_> = (0..40).map(|_| write(&lab, &mut rng)).collect();
    let (mut objects, mut paged) = (0, 0);
    for _ in 0..300 {
        if rng.usize(..4) == 0 {
            versions.push(write(&lab, &mut rng));
        }
        let case = Case::generate(&mut rng, &versions);
        let pages = compare(
            &case,
            &proxy.client,
            lab.admin(),
            versions[versions.len() - 1].1,
        );
        objects += pages
            .iter()
            .map(|body| page(body).keys.len())
            .sum::<usize>();
        paged += usize::from(pages.len() > 1);
    }
    assert!(
        objects > 500 && paged > 20,
        "too easy: {objects} objects, {paged} paged lists"
    );
}

/// The CRD comes after the proxy has started.
fn set_up() -> (Lab, Proxy) {
    let lab = Lab::start();
    let user = lab.user();
    let role = lab.reader_role(&["configmaps", "widgets.lab.example.com"]);
    lab.create_namespace("outside");
    for namespace in SCOPE {
        lab.create_namespace(namespace);
        lab.grant(&user, namespace, &role);
    }
    let proxy = Proxy::start(BINARY, &user.client, &["--namespaces", &SCOPE.join(",")]);
    lab.install_widgets();
    (lab, proxy)
}

/// Creates an object, or deletes it if it is there. Returns its kind and the version of the write.
fn write(lab: &Lab, rng: &mut Rng) -> (&'static str, u64) {
    let Resource {
        root,
        plural,
        api_version,
        kind,
    } = rng.choice(&RESOURCES).unwrap();
    let path = format!(
        "{root}/namespaces/{}/{plural}",
        rng.choice(WRITTEN).unwrap()
    );
    let name = format!("n-{}", rng.usize(..12));
    let object = json!({
        "apiVersion": api_version, "kind": kind,
        "metadata": {"name": name, "labels": {"tier": rng.usize(..3).to_string()}},
        "data": {"items": "\"metadata\":{]}\\ <é> \u{2028}", "filler": "x".repeat(rng.usize(..300))},
    });
    let created = lab.admin().post(&path, &object);
    let written = if created.status == 409 {
        // Only an event tells the version of a deletion.
        let from = version(&lab.admin().get(&path).ok());
        let mut watch = lab.admin().watch(&watch_from(&path, &from));
        lab.admin().delete(&format!("{path}/{name}")).ok();
        watch.change()["object"].take()
    } else {
        created.ok()
    };
    (kind, version(&written).parse().unwrap())
}

impl Case {
    fn generate(rng: &mut Rng, versions: &[(&str, u64)]) -> Self {
        let resource = rng.choice(&RESOURCES).unwrap();
        let accepts = if resource.kind == "Widget" {
            &ACCEPTS[..4]
        } else {
            &ACCEPTS
        };
        let accept = *rng.choice(accepts).unwrap();
        let extras: &[&str] = if accept.contains("Table") {
            &[
                "",
                "&includeObject=None",
                "&includeObject=Metadata",
                "&includeObject=Object",
            ]
        } else {
            &["", "&unknown=1"]
        };
        // Before 1.31 a resource's cache never reaches a version at which another was written.
        let own: Vec<_> = versions
            .iter()
            .filter(|(kind, _)| *kind == resource.kind)
            .collect();
        let past = rng.choice(own).unwrap().1;
        let ats = [
            At::Latest,
            At::Any,
            At::NotOlderThan(past),
            At::Exact(past),
            At::Bare(past),
        ];
        Self {
            path: format!("{}/{}", resource.root, resource.plural),
            accept,
            extra: rng.choice(extras).unwrap(),
            labels: rng.choice(LABEL_SELECTORS).unwrap(),
            fields: rng.choice(FIELD_SELECTORS).unwrap().into(),
            limit: rng.choice([0, 0, 1, 2, 3, 7, 500]).unwrap(),
            at: rng.choice(ats).unwrap(),
        }
    }

    /// Every page's body.
    fn read(&self, client: &Client) -> Vec<Vec<u8>> {
        let Self {
            path,
            extra,
            labels,
            fields,
            limit,
            ..
        } = self;
        let base =
            format!("{path}?labelSelector={labels}&fieldSelector={fields}&limit={limit}{extra}");
        let mut position = match self.at {
            At::Latest => String::new(),
            At::Any => "&resourceVersion=0".into(),
            At::Bare(version) => format!("&resourceVersion={version}"),
            At::Exact(version) => format!("&resourceVersion={version}&resourceVersionMatch=Exact"),
            At::NotOlderThan(version) => {
                format!("&resourceVersion={version}&resourceVersionMatch=NotOlderThan")
            }
        };
        let mut pages = Vec::new();
        loop {
            let body = fetch(client, &format!("{base}{position}"), self.accept)
                .body
                .to_vec();
            let next = page(&body).next;
            pages.push(body);
            assert!(pages.len() < 100, "no end to {self:?}");
            if next.is_empty() {
                return pages;
            }
            position = format!("&continue={next}");
        }
    }
}

fn compare(case: &Case, proxy: &Client, admin: &Client, last_write: u64) -> Vec<Vec<u8>> {
    let ours = case.read(proxy);
    let served: u64 = page(&ours[0]).version.parse().unwrap();
    let allowed = match case.at {
        At::Any => 0..=u64::MAX,
        At::Latest => last_write..=u64::MAX,
        At::Exact(version) => version..=version,
        At::Bare(version) if case.limit > 0 => version..=version,
        At::Bare(version) | At::NotOlderThan(version) => version..=u64::MAX,
    };
    assert!(allowed.contains(&served), "{case:?} was served at {served}");
    let reference = Case {
        fields: admins_selector(&case.fields),
        limit: if case.at == At::Any { 0 } else { case.limit },
        at: At::Exact(served),
        ..case.clone()
    };
    let theirs = reference.read(admin);
    let paged = ours.len() > 1 || theirs.len() > 1;
    assert_eq!(
        comparable(case, &ours, paged),
        comparable(case, &theirs, paged),
        "{case:?}"
    );
    ours
}

/// The field selector with which the admin asks for what the tenant's `fields` should give.
///
/// A namespace is chosen by excluding the others: asked for `metadata.namespace=a` with a limit,
/// Kubernetes 1.34's own cluster-wide list loses the pages after the first.
fn admins_selector(fields: &str) -> String {
    let chosen = fields.strip_prefix("metadata.namespace%3D");
    let others = SCOPE
        .iter()
        .filter(|name| chosen.is_some_and(|chosen| chosen != **name));
    let excluded = others
        .chain(&NOT_OURS)
        .map(|name| format!("metadata.namespace!%3D{name}"));
    let rest = (chosen.is_none() && !fields.is_empty()).then(|| fields.to_owned());
    excluded.chain(rest).collect::<Vec<_>>().join(",")
}

/// Pages as text that keeps every byte, but for paging fields and the ticking Age column.
///
/// Neither side can know that a full page is the last, so an empty page at the end is left out.
fn comparable(case: &Case, pages: &[Vec<u8>], paged: bool) -> Vec<String> {
    let trailing = pages.len() > 1 && page(&pages[pages.len() - 1]).keys.is_empty();
    let render = |body: &Vec<u8>| match (case.accept.starts_with(PROTOBUF), paged) {
        (true, true) => protobuf_without_paging(body),
        (true, false) => body.escape_ascii().to_string(),
        (false, true) => without_ages(&json_without_paging(str::from_utf8(body).unwrap())),
        (false, false) => without_ages(str::from_utf8(body).unwrap()),
    };
    pages[..pages.len() - usize::from(trailing)]
        .iter()
        .map(render)
        .collect()
}

fn json_without_paging(body: &str) -> String {
    let mut body = body.to_owned();
    for key in ["\"continue\":", "\"remainingItemCount\":"] {
        if let Some(start) = body.find(key) {
            let end = start + body[start..].find([',', '}']).unwrap();
            let with_comma = if body[..start].ends_with(',') {
                start - 1..end
            } else {
                start..end + 1
            };
            body.replace_range(with_comma, "");
        }
    }
    body
}

fn protobuf_without_paging(body: &[u8]) -> String {
    let list = unwrapped(body);
    let envelope = fields(&body[4..])
        .into_iter()
        .filter(|(number, _)| *number != 2);
    let meta = fields(field(list, 1))
        .into_iter()
        .filter(|(number, _)| *number < 3);
    let items = fields(list).into_iter().filter(|(number, _)| *number != 1);
    let parts = envelope.chain(meta).chain(items);
    parts
        .map(|(number, bytes)| format!("{number}:{} ", bytes.escape_ascii()))
        .collect()
}

fn without_ages(body: &str) -> String {
    let mut rows: Vec<&str> = body.split("],\"object\":").collect();
    let count = rows.len() - 1;
    for cells in &mut rows[..count] {
        *cells = cells.rsplit_once(',').unwrap().0;
    }
    rows.join("],\"object\":")
}

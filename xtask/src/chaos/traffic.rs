//! The steady load: a thread that writes, and for each proxy one that lists in pages.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Mutex, PoisonError};
use std::thread::{sleep, spawn};
use std::time::Duration;

use corral_testkit::{Client, object_key};
use serde_json::{Map, Value, json};

/// Writes come this many in a row, so that the events of different namespaces race.
const BURST: u32 = 4;
const NAMES: u32 = 4;
const PAGE: usize = 10;
const LIST_PAUSE: Duration = Duration::from_millis(300);

/// Creates, changes and deletes ConfigMaps until it is dropped. A write may fail: etcd knows.
pub(super) struct Writer {
    /// Held during each burst. While it is true, nothing in the scope is written.
    sparing: Arc<Mutex<bool>>,
    stopped: Arc<AtomicBool>,
}

impl Writer {
    pub(super) fn start(
        admin: Client,
        scope: &[String],
        outside: &[String],
        rate: u32,
        mut random: fastrand::Rng,
    ) -> Self {
        let writer = Self {
            sparing: Arc::default(),
            stopped: Arc::default(),
        };
        let (sparing, stopped) = (writer.sparing.clone(), writer.stopped.clone());
        let (all, outside) = ([scope, outside].concat(), outside.to_vec());
        spawn(move || {
            while !stopped.load(Relaxed) {
                sleep(Duration::from_secs(BURST.into()) / rate);
                let sparing = sparing.lock().unwrap_or_else(PoisonError::into_inner);
                let namespaces = if *sparing { &outside } else { &all };
                for _ in 0..BURST {
                    write(
                        &admin,
                        &namespaces[random.usize(..namespaces.len())],
                        &mut random,
                    );
                }
            }
        });
        writer
    }

    /// Runs `work` while the scope stands still.
    pub(super) fn sparing_the_scope(&self, work: impl FnOnce()) {
        let set = |value| *self.sparing.lock().unwrap_or_else(PoisonError::into_inner) = value;
        set(true);
        work();
        set(false);
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.stopped.store(true, Relaxed);
    }
}

fn write(admin: &Client, namespace: &str, random: &mut fastrand::Rng) {
    let name = format!("map-{}", random.u32(..NAMES));
    let path = format!("/api/v1/namespaces/{namespace}/configmaps/{name}?fieldManager=chaos");
    let data = json!({"stamp": random.u64(..).to_string()});
    let object =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
    let request = match random.u32(..5) {
        0 => admin.request("DELETE", &path),
        _ => {
            (admin.request("PATCH", &path)).body("application/apply-patch+yaml", object.to_string())
        }
    };
    _ = request.try_send();
}

/// Each list as a journal's entry, or `None` if it failed, until the receiver is dropped.
pub(super) fn lists(client: Client) -> Receiver<Option<Value>> {
    let (sender, receiver) = channel();
    spawn(move || {
        while sender.send(list(&client)).is_ok() {
            sleep(LIST_PAUSE);
        }
    });
    receiver
}

fn list(client: &Client) -> Option<Value> {
    let number = |object: &Value| {
        object["metadata"]["resourceVersion"]
            .as_str()?
            .parse::<u64>()
            .ok()
    };
    let (mut objects, mut token) = (Map::new(), String::new());
    loop {
        let path = format!("/api/v1/configmaps?limit={PAGE}&continue={token}");
        let reply = client.request("GET", &path).try_send().ok();
        let page = reply.filter(|reply| reply.status == 200)?.json();
        let items = page["items"].as_array().into_iter().flatten();
        objects.extend(items.map(|item| (object_key(item), json!(number(item)))));
        token = page["metadata"]["continue"]
            .as_str()
            .unwrap_or_default()
            .into();
        if token.is_empty() {
            return Some(json!({"type": "LIST", "version": number(&page), "objects": objects}));
        }
    }
}

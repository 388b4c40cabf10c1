//! A real client-go informer on the ConfigMaps of all namespaces.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::client::Client;
use crate::lab::{Lab, object_key};
use crate::process::{Process, Signal};
use crate::programs::{Program, program};
use crate::wait::eventually_eq;

/// How an informer talks.
#[derive(Clone, Copy, Debug)]
pub struct Mode {
    /// Whether it starts with a streaming list rather than a plain one.
    pub streaming: bool,
    /// Whether it accepts only protobuf rather than only JSON.
    pub protobuf: bool,
}

impl Mode {
    /// As current controllers run.
    pub const USUAL: Self = Self {
        streaming: true,
        protobuf: true,
    };
    /// Every combination.
    pub const ALL: [Self; 4] = [
        Self::USUAL,
        Self {
            streaming: true,
            protobuf: false,
        },
        Self {
            streaming: false,
            protobuf: true,
        },
        Self {
            streaming: false,
            protobuf: false,
        },
    ];
}

/// A running informer that has filled its cache.
pub struct Informer {
    process: Process,
    mode: Mode,
}

impl Informer {
    /// Starts one as `client`, and waits for its first list.
    #[track_caller]
    pub fn start(client: &Client, mode: Mode) -> Self {
        Self::launch(client, mode, Path::new(""))
    }

    /// The same, writing a JSON line to `journal` for each list, event and bookmark that it gets.
    #[track_caller]
    pub fn journaling(client: &Client, mode: Mode, journal: &Path) -> Self {
        let process = Self::launch(client, mode, journal).process;
        Self {
            process: process.into_background(),
            mode,
        }
    }

    #[track_caller]
    fn launch(client: &Client, mode: Mode, journal: &Path) -> Self {
        let mut command = client.command(program(Program::Informer));
        command.arg("-journal").arg(journal);
        command.env("KUBE_FEATURE_WatchListClient", mode.streaming.to_string());
        command.args(["-encoding", if mode.protobuf { "protobuf" } else { "json" }]);
        let mut process = Process::spawn(&command);
        process.until_prints("}\n");
        Self { process, mode }
    }

    /// Sends it a signal, such as one that stops it.
    pub fn signal(&mut self, signal: Signal) {
        self.process.signal(signal);
    }

    /// How many lists it has had, plain and streaming.
    pub fn lists(&self) -> u64 {
        self.state()["lists"].as_u64().unwrap_or_default() + self.streaming_lists()
    }

    /// How many streaming lists it has had.
    pub fn streaming_lists(&self) -> u64 {
        self.state()["streamingLists"].as_u64().unwrap_or_default()
    }

    /// Waits until its cache equals what the server holds in `namespaces`, version for version.
    /// Fails if it ever got an event twice, or saw an object go back in time.
    #[track_caller]
    pub fn converge(&self, lab: &Lab, namespaces: &[impl AsRef<str>]) {
        let list = lab.admin().get("/api/v1/configmaps").ok();
        let in_scope = |item: &&Value| {
            namespaces
                .iter()
                .any(|namespace| item["metadata"]["namespace"] == namespace.as_ref())
        };
        let expected: BTreeMap<String, Value> = (list["items"].as_array().into_iter().flatten())
            .filter(in_scope)
            .map(|item| {
                (
                    object_key(item),
                    item["metadata"]["resourceVersion"].clone(),
                )
            })
            .collect();
        let what = format!("an informer ({:?}) to match the server", self.mode);
        eventually_eq(
            &what,
            || self.state()["objects"].take(),
            Value::from_iter(expected),
        );
        assert_eq!(
            self.state()["anomalies"],
            Value::Array(Vec::new()),
            "{:?}",
            self.mode
        );
    }

    fn state(&self) -> Value {
        let output = self.process.stdout();
        let mut lines = output.lines().rev();
        // The last line may be half written.
        lines
            .find_map(|line| serde_json::from_str(line).ok())
            .expect("a state")
    }
}

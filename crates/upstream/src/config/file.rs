//! Kubeconfig files: their fields, and how several merge. Each entry remembers its file, since its
//! paths are relative to that. An error gives a place in the file, and never what is written there.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::options::ConfigError;

/// The entries of one or more files. The first file to name an entry has the whole of it.
#[derive(Default)]
pub(super) struct Merged {
    pub(super) current_context: String,
    pub(super) contexts: BTreeMap<String, Entry<Context>>,
    pub(super) clusters: BTreeMap<String, Entry<Cluster>>,
    pub(super) users: BTreeMap<String, Entry<User>>,
}

#[derive(Default)]
pub(super) struct Entry<T> {
    pub(super) fields: T,
    pub(super) file: PathBuf,
}

impl<T> Entry<T> {
    pub(super) fn path(&self, given: &str) -> PathBuf {
        self.file.parent().unwrap_or(Path::new("")).join(given)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct File {
    current_context: String,
    contexts: Vec<Named<Context>>,
    clusters: Vec<Named<Cluster>>,
    users: Vec<Named<User>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Named<T: Default> {
    pub(super) name: String,
    #[serde(alias = "context", alias = "cluster", alias = "user")]
    #[serde(alias = "extension", alias = "value")]
    pub(super) fields: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Context {
    pub(super) cluster: String,
    pub(super) user: String,
    pub(super) namespace: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Cluster {
    pub(super) server: String,
    pub(super) tls_server_name: String,
    pub(super) insecure_skip_tls_verify: bool,
    pub(super) certificate_authority: String,
    pub(super) certificate_authority_data: String,
    pub(super) proxy_url: String,
    pub(super) disable_compression: bool,
    pub(super) extensions: Vec<Named<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct User {
    pub(super) client_certificate: String,
    pub(super) client_certificate_data: String,
    pub(super) client_key: String,
    pub(super) client_key_data: String,
    pub(super) token: String,
    #[serde(rename = "tokenFile")]
    pub(super) token_file: String,
    pub(super) username: String,
    pub(super) password: String,
    #[serde(rename = "as")]
    pub(super) as_user: String,
    pub(super) as_uid: String,
    pub(super) as_groups: Vec<String>,
    pub(super) as_user_extra: BTreeMap<String, Vec<String>>,
    pub(super) auth_provider: Option<AuthProvider>,
    pub(super) exec: Option<Exec>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct AuthProvider {
    pub(super) name: String,
    pub(super) config: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Exec {
    pub(super) api_version: String,
    pub(super) command: String,
    pub(super) args: Vec<String>,
    pub(super) env: Vec<Named<String>>,
    pub(super) install_hint: String,
    pub(super) provide_cluster_info: bool,
    pub(super) interactive_mode: String,
}

impl Merged {
    pub(super) fn add(&mut self, path: &Path, bytes: &[u8]) -> Result<(), ConfigError> {
        let malformed = |problem| ConfigError::Malformed {
            path: path.to_owned(),
            problem,
        };
        let file = parse(bytes).map_err(malformed)?;
        if self.current_context.is_empty() {
            self.current_context = file.current_context;
        }
        // A plugin may run long after the working directory has changed or gone.
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        merge(&mut self.contexts, file.contexts, &path).map_err(malformed)?;
        merge(&mut self.clusters, file.clusters, &path).map_err(malformed)?;
        merge(&mut self.users, file.users, &path).map_err(malformed)
    }
}

fn merge<T: Default>(
    known: &mut BTreeMap<String, Entry<T>>,
    entries: Vec<Named<T>>,
    path: &Path,
) -> Result<(), String> {
    let mut seen = std::collections::BTreeSet::new();
    for Named { name, fields } in entries {
        if !seen.insert(name.clone()) {
            return Err(format!("the name {name:?} is used twice in one list"));
        }
        let file = path.to_owned();
        known.entry(name).or_insert(Entry { fields, file });
    }
    Ok(())
}

fn parse(bytes: &[u8]) -> Result<File, String> {
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    let document = documents(&text)?.into_iter().next().unwrap_or_default();
    match document {
        Value::Null => Ok(File::default()),
        Value::Object(ref top) if top.get("kind").is_none_or(|kind| kind == "Config") => {
            serde_path_to_error::deserialize(document).map_err(|error| {
                let place = error.path();
                format!("{place} has the wrong type; text that looks like a number needs quotes")
            })
        }
        _ => Err("it is not an object of kind Config".into()),
    }
}

/// The documents of a JSON or YAML file, without their null fields.
pub(super) fn documents(text: &str) -> Result<Vec<Value>, String> {
    let json = serde_json::from_str(text).map(|document| vec![document]);
    let mut documents = json.or_else(|_| yaml(text))?;
    documents.iter_mut().for_each(drop_nulls);
    Ok(documents)
}

fn yaml(text: &str) -> Result<Vec<Value>, String> {
    let options = serde_saphyr::options! {
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
    };
    let documents = serde_saphyr::from_str_multiple_with_options::<Value, Vec<_>>(text, options);
    documents.map_err(|error| match error.location() {
        Some(at) => format!("bad YAML at line {}, column {}", at.line(), at.column()),
        None => "bad YAML".into(),
    })
}

/// To Go, a null field is an absent one.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

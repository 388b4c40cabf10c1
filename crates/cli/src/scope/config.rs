//! The `--config` file. Nothing in it is ignored, and each fault is given with its position.

use std::{
    collections::BTreeMap,
    fmt::{self, Display},
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, Result, anyhow, ensure};
use corral_api::{ClusterMode, ClusterRule, did_you_mean};
use corral_scope::{OnForbidden, Policy};
use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::{Location, Spanned};

use super::{
    Scope,
    resources::{Mention, Setting},
    selector::Selector,
};

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 1 << 20;

type Text = Spanned<String>;
type List = Option<Spanned<Vec<Text>>>;

/// The scope of kube-corral. A flag replaces the key of the same name.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "kube-corral configuration")]
pub(super) struct Config {
    /// The version of this format.
    #[schemars(with = "Option<u32>", range(min = 1, max = 1))]
    version: Option<Text>,
    /// Names or globs. The default is the context's or the pod's namespace.
    #[schemars(
        with = "Vec<String>",
        length(min = 1),
        skip_serializing_if = "Option::is_none"
    )]
    #[serde(default, deserialize_with = "written")]
    namespaces: List,
    /// Names or globs to take away. Alone, it means every other namespace.
    #[schemars(with = "Option<Vec<String>>")]
    skip_namespaces: List,
    /// Only namespaces with these labels.
    #[schemars(with = "Selector", skip_serializing_if = "Option::is_none")]
    #[serde(default, deserialize_with = "written")]
    namespace_selector: Option<Spanned<Selector>>,
    /// A file of more names or globs, relative to this one. It is read again when it changes.
    namespaces_file: Option<PathBuf>,
    /// The resources to confine, such as `pods`, `deployments.apps` or `apps/*`. The default is all.
    #[schemars(with = "Option<Vec<String>>", length(min = 1))]
    resources: List,
    /// Resources whose requests pass through untouched.
    #[schemars(with = "Option<Vec<String>>")]
    skip_resources: List,
    /// What a 403 from a namespace given by name does to a request.
    #[schemars(with = "Option<String>", extend("enum" = ["skip", "fail", null]))]
    on_forbidden: Option<Text>,
    /// How cluster-scoped resources are read: `pass`, `names:a,b`, `empty` or `derive`.
    cluster_resources: Option<ClusterRules>,
}

/// Where several match a resource, the last one decides.
#[derive(JsonSchema)]
#[schemars(untagged)]
enum ClusterRules {
    /// Such as `nodes: empty`.
    Map(#[schemars(with = "BTreeMap<String, String>")] Vec<(Text, Text)>),
    /// Such as `nodes=empty`.
    List(#[schemars(with = "Vec<String>")] Vec<Text>),
}

/// A key with no value, as an empty template loop leaves, must not pass for an absent one: the
/// default would be a wider scope.
fn written<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(input).map(Some)
}

pub(super) fn read(path: &Path) -> Result<Scope> {
    let mut bytes = Vec::new();
    let length = File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the configuration {}", path.display()))?;
    ensure!(
        length as u64 <= MAX_BYTES,
        "{} is larger than 1 MiB",
        path.display()
    );
    parse(path, &bytes)
}

pub(super) fn parse(path: &Path, bytes: &[u8]) -> Result<Scope> {
    /// A later version may have keys that we don't know, so this is read first.
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<Text>,
    }

    let text = encoding_rs::UTF_8.decode(bytes).0;
    let mut reader = Reader {
        path,
        mentions: Vec::new(),
    };
    if let Ok(Versioned { version }) = serde_saphyr::from_str(&text) {
        reader.version(version)?;
    }
    let config: Option<Config> =
        serde_saphyr::from_str(&text).map_err(|error| reader.syntax(&error))?;
    let config =
        config.with_context(|| format!("the configuration {} is empty", path.display()))?;
    reader.scope(config)
}

struct Reader<'a> {
    path: &'a Path,
    mentions: Vec<Mention>,
}

impl Reader<'_> {
    fn scope(&mut self, config: Config) -> Result<Scope> {
        self.version(config.version)?;
        for (key, list) in [
            ("namespaces", &config.namespaces),
            ("resources", &config.resources),
        ] {
            if let Some(list) = list.as_ref().filter(|list| list.value.is_empty()) {
                let cause =
                    format!("{key} is empty; list some, or leave the key out for the default");
                return Err(self.fault(list.referenced, cause));
            }
        }
        let selector = config.namespace_selector.map(|selector| {
            let parsed = selector.value.parse();
            parsed.map_err(|cause| self.fault(selector.referenced, cause))
        });
        let on_forbidden = config
            .on_forbidden
            .map(|text| self.value::<OnForbidden>(&text));
        let chose_on_forbidden = on_forbidden.is_some();
        let policy = Policy {
            namespaces: self.list(config.namespaces, None)?,
            skip_namespaces: self.list(config.skip_namespaces, None)?,
            namespace_selector: selector.transpose()?,
            resources: self.list(config.resources, Some(Setting::Resources))?,
            skip_resources: self.list(config.skip_resources, Some(Setting::SkipResources))?,
            on_forbidden: on_forbidden.transpose()?.unwrap_or_default(),
            cluster_resources: self.cluster_rules(config.cluster_resources)?,
        };
        let folder = self.path.parent().unwrap_or(Path::new(""));
        Ok(Scope {
            policy,
            namespaces_file: config.namespaces_file.map(|file| folder.join(file)),
            chose_on_forbidden,
            mentions: std::mem::take(&mut self.mentions),
        })
    }

    fn version(&self, version: Option<Text>) -> Result<()> {
        match version {
            Some(Spanned {
                value, referenced, ..
            }) if value != VERSION.to_string() => Err(self.fault(
                referenced,
                format!("version {value:?} is not known; this kube-corral reads version {VERSION}"),
            )),
            _ => Ok(()),
        }
    }

    fn list<T: FromStr<Err: Display> + Display>(
        &mut self,
        list: List,
        setting: Option<Setting>,
    ) -> Result<Vec<T>> {
        let mut values = Vec::new();
        for text in list.into_iter().flat_map(|list| list.value) {
            let value = self.value(&text)?;
            if let Some(setting) = setting {
                self.mention(setting, &value, &text);
            }
            values.push(value);
        }
        Ok(values)
    }

    fn cluster_rules(&mut self, written: Option<ClusterRules>) -> Result<Vec<ClusterRule>> {
        let mut rules = Vec::new();
        match written {
            Some(ClusterRules::Map(entries)) => {
                for (resource, mode) in entries {
                    let rule = ClusterRule::new(&resource.value, self.value::<ClusterMode>(&mode)?);
                    rules.push((
                        rule.map_err(|cause| self.fault(resource.referenced, cause))?,
                        resource,
                    ));
                }
            }
            Some(ClusterRules::List(entries)) => {
                for text in entries {
                    rules.push((self.value(&text)?, text));
                }
            }
            None => {}
        }
        for (rule, text) in &rules {
            self.mention(Setting::ClusterResource, &rule.resource, text);
        }
        Ok(rules.into_iter().map(|(rule, _)| rule).collect())
    }

    fn mention(&mut self, setting: Setting, pattern: &impl Display, text: &Text) {
        self.mentions.push(Mention {
            setting,
            pattern: pattern.to_string(),
            position: self.position(text.referenced),
        });
    }

    fn value<T: FromStr<Err: Display>>(&self, text: &Text) -> Result<T> {
        text.value
            .parse()
            .map_err(|cause| self.fault(text.referenced, cause))
    }

    fn syntax(&self, error: &serde_saphyr::Error) -> anyhow::Error {
        let error = error.without_snippet();
        let cause = match error {
            serde_saphyr::Error::SerdeUnknownField {
                field, expected, ..
            } => {
                let hint = match did_you_mean(field, expected) {
                    none if none.is_empty() => format!("; the keys are {}", expected.join(", ")),
                    hint => hint,
                };
                format!("{field:?} is not a key{hint}")
            }
            other => other
                .render_with_formatter(&serde_saphyr::UserMessageFormatter)
                .replace(
                    "mapping start",
                    "keys and values, as in `namespaces: [a, b]`",
                )
                .replace("sequence start", "a list, as in [a, b]"),
        };
        match error.location() {
            Some(at) => {
                let again = format!(" at line {}, column {}", at.line(), at.column());
                self.fault(at, cause.replace(&again, ""))
            }
            None => anyhow!("{}: {cause}", self.path.display()),
        }
    }

    fn fault(&self, at: Location, cause: impl Display) -> anyhow::Error {
        anyhow!("{}: {cause}", self.position(at))
    }

    fn position(&self, at: Location) -> String {
        format!("{}:{}:{}", self.path.display(), at.line(), at.column())
    }
}

impl<'de> Deserialize<'de> for ClusterRules {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = ClusterRules;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a mapping of resources to modes, such as nodes: empty")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<ClusterRules, A::Error> {
                let entries = std::iter::from_fn(|| map.next_entry().transpose());
                entries.collect::<Result<_, _>>().map(ClusterRules::Map)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<ClusterRules, A::Error> {
                let entries = std::iter::from_fn(|| list.next_element().transpose());
                entries.collect::<Result<_, _>>().map(ClusterRules::List)
            }
        }

        deserializer.deserialize_any(Either)
    }
}

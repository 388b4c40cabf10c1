//! The `--config` file of a scope.

use std::{
    collections::BTreeMap,
    fmt::Display,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::Result;
use corral_api::{ClusterMode, ClusterRule};
use corral_scope::{OnForbidden, Policy};
use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess},
};
use serde_saphyr::Spanned;

use super::{
    Scope,
    resources::{Mention, Setting},
    selector::Selector,
};
use crate::document::{Document, List, Text, written};
use crate::shape::{self, Shaped};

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
    /// What a 403 from a namespace that was named or already served does to a request.
    #[schemars(with = "Option<String>", extend("enum" = ["skip", "fail", null]))]
    on_forbidden: Option<Text>,
    /// How cluster-scoped resources are read: `pass`, `names:a,b`, `own`, `empty` or `derive`.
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

pub(super) fn read(path: &Path) -> Result<Scope> {
    parse(path, &Document(path).bytes()?)
}

pub(super) fn parse(path: &Path, bytes: &[u8]) -> Result<Scope> {
    let mut reader = Reader {
        file: Document(path),
        mentions: Vec::new(),
    };
    reader.scope(reader.file.parse(bytes)?)
}

struct Reader<'a> {
    file: Document<'a>,
    mentions: Vec<Mention>,
}

impl Reader<'_> {
    fn scope(&mut self, config: Config) -> Result<Scope> {
        self.file.check_version(config.version)?;
        for (key, list) in [
            ("namespaces", &config.namespaces),
            ("resources", &config.resources),
        ] {
            if let Some(list) = list.as_ref().filter(|list| list.value.is_empty()) {
                let cause =
                    format!("{key} is empty; list some, or leave the key out for the default");
                return Err(self.file.fault(list.referenced, cause));
            }
        }
        let selector = config.namespace_selector.map(|selector| {
            let parsed = selector.value.parse();
            parsed.map_err(|cause| self.file.fault(selector.referenced, cause))
        });
        let on_forbidden = config
            .on_forbidden
            .map(|text| self.file.value::<OnForbidden>(&text));
        let policy = Policy {
            namespaces: self.list(config.namespaces, None)?,
            skip_namespaces: self.list(config.skip_namespaces, None)?,
            namespace_selector: selector.transpose()?,
            resources: self.list(config.resources, Some(Setting::Resources))?,
            skip_resources: self.list(config.skip_resources, Some(Setting::SkipResources))?,
            on_forbidden: on_forbidden.transpose()?.unwrap_or_default(),
            cluster_resources: self.cluster_rules(config.cluster_resources)?,
            ..Policy::default()
        };

        Ok(Scope {
            policy,
            namespaces_file: config.namespaces_file.map(|file| self.file.beside(file)),
            mentions: std::mem::take(&mut self.mentions),
        })
    }

    fn list<T: FromStr<Err: Display> + Display>(
        &mut self,
        list: List,
        setting: Option<Setting>,
    ) -> Result<Vec<T>> {
        let mut values = Vec::new();
        for text in list.into_iter().flat_map(|list| list.value) {
            let value = self.file.value(&text)?;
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
                    let rule =
                        ClusterRule::new(&resource.value, self.file.value::<ClusterMode>(&mode)?);
                    rules.push((
                        rule.map_err(|cause| self.file.fault(resource.referenced, cause))?,
                        resource,
                    ));
                }
            }
            Some(ClusterRules::List(entries)) => {
                for text in entries {
                    rules.push((self.file.value(&text)?, text));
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
            position: self.file.position(text.referenced),
        });
    }
}

impl<'de> Deserialize<'de> for ClusterRules {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        shape::read(input)
    }
}

impl Shaped for ClusterRules {
    const EXPECTED: &str = "a mapping of resources to modes, such as nodes: empty";

    fn from_list<'de, A: SeqAccess<'de>>(list: A) -> Result<Self, A::Error> {
        shape::items(list).map(Self::List)
    }

    fn from_map<'de, A: MapAccess<'de>>(map: A) -> Result<Self, A::Error> {
        shape::entries(map).collect::<Result<_, _>>().map(Self::Map)
    }
}

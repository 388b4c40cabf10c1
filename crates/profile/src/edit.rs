//! The only edits that a profile can make: a container's flags and variables, a ConfigMap's keys, and
//! a plain value in one of the operator's own custom resources. None of them reaches RBAC.

use corral_manifest::{Object, items, sidecar::pod_spec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    CustomGroup, Field, Flag, Pattern, Placeholders, Sentence, Template, Word,
    arguments::Arguments, container::Container, pattern::any_matches,
};

/// One change to the operator's configuration. It fits if at least one of its edits finds a target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Setting {
    /// Why it is needed.
    pub why: Sentence,
    /// The edits, which are made in order.
    pub edits: Vec<Edit>,
    /// The chart can leave the target out, so finding none is no misfit.
    #[serde(default)]
    pub if_present: bool,
}

/// One edit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum Edit {
    /// Gives a flag a value.
    SetArg {
        /// The operator's containers, by image or by name.
        containers: Vec<Pattern>,
        /// The flag.
        flag: Flag,
        /// Its value.
        value: Template,
    },
    /// Removes a flag with its value.
    RemoveArg {
        /// The operator's containers, by image or by name.
        containers: Vec<Pattern>,
        /// The flag.
        flag: Flag,
        /// The flag takes no value, so the word after it stays.
        #[serde(default)]
        boolean: bool,
    },
    /// Gives an environment variable a value.
    SetEnv {
        /// The operator's containers, by image or by name.
        containers: Vec<Pattern>,
        /// The variable.
        name: Word,
        /// Its value.
        value: Template,
    },
    /// Removes an environment variable from `env`.
    RemoveEnv {
        /// The operator's containers, by image or by name.
        containers: Vec<Pattern>,
        /// The variable.
        name: Word,
    },
    /// Sets a key of a ConfigMap in the install's namespace.
    SetKey {
        /// The names of the ConfigMaps.
        config_maps: Vec<Pattern>,
        /// The key.
        key: Word,
        /// Its value.
        value: Template,
    },
    /// Sets a field of each custom resource of one kind in the install's namespace.
    SetField {
        /// The API group.
        group: CustomGroup,
        /// The kind.
        kind: Word,
        /// The field. Its parent must exist.
        field: Field,
        /// Its value.
        value: Scalar,
    },
}

/// A boolean, a whole number or text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "a boolean, a whole number, or text with only known placeholders"
)]
pub enum Scalar {
    /// `true` or `false`.
    Boolean(bool),
    /// A whole number.
    Number(i64),
    /// Text.
    Text(Template),
}

impl Edit {
    /// The value to write, which is null for a removal. `None` if the scope has no list to put in it.
    pub(crate) fn value(&self, install: &Placeholders) -> Option<Value> {
        match self {
            Self::RemoveArg { .. } | Self::RemoveEnv { .. } => Some(Value::Null),
            Self::SetField {
                value: Scalar::Boolean(value),
                ..
            } => Some(json!(value)),
            Self::SetField {
                value: Scalar::Number(value),
                ..
            } => Some(json!(value)),
            Self::SetField {
                value: Scalar::Text(value),
                ..
            }
            | Self::SetArg { value, .. }
            | Self::SetEnv { value, .. }
            | Self::SetKey { value, .. } => value.fill(install).map(Value::from),
        }
    }

    /// What it does, in words. The old value is never shown, because it may be a secret.
    pub(crate) fn describe(&self, value: &Value) -> String {
        match self {
            Self::SetArg { flag, .. } => format!("set {flag} to {value}"),
            Self::RemoveArg { flag, .. } => format!("removed {flag}"),
            Self::SetEnv { name, .. } | Self::SetKey { key: name, .. } => {
                format!("set {name} to {value}")
            }
            Self::RemoveEnv { name, .. } => format!("removed {name}"),
            Self::SetField { field, .. } => format!("set {field} to {value}"),
        }
    }

    /// What it looks for, in words.
    pub(crate) fn target(&self) -> String {
        let any =
            |names: &[Pattern]| Vec::from_iter(names.iter().map(Pattern::as_str)).join(" or ");
        match self {
            Self::SetArg {
                containers, flag, ..
            }
            | Self::RemoveArg {
                containers, flag, ..
            } => {
                format!("{flag} of the container {}", any(containers))
            }
            Self::SetEnv {
                containers, name, ..
            }
            | Self::RemoveEnv { containers, name } => {
                format!("{name} of the container {}", any(containers))
            }
            Self::SetKey {
                config_maps, key, ..
            } => {
                format!("{key} of the ConfigMap {}", any(config_maps))
            }
            Self::SetField { kind, field, .. } => format!("{field} of the kind {kind}"),
        }
    }

    /// JSON pointers to the mappings within `object` that it changes.
    pub(crate) fn places(&self, object: &Object, is_operator: bool, home: &str) -> Vec<String> {
        let is_at_home = object.namespace().unwrap_or(home) == home;
        match self {
            Self::SetArg { containers, .. }
            | Self::RemoveArg { containers, .. }
            | Self::SetEnv { containers, .. }
            | Self::RemoveEnv { containers, .. } => Container::all_in(object)
                .into_iter()
                .filter(|container| is_operator && container.is_among(containers))
                .map(|container| container.pointer)
                .collect(),
            Self::SetKey { config_maps, .. } => {
                let is_named =
                    object.is("", "ConfigMap") && any_matches(config_maps, object.name());
                Vec::from_iter((is_at_home && is_named).then(String::new))
            }
            Self::SetField {
                group, kind, field, ..
            } => {
                // A workload's fields include its account.
                let is_settings =
                    object.is(group.as_str(), kind.as_str()) && pod_spec(object.value()).is_none();
                Vec::from_iter((is_at_home && is_settings).then(|| split(field).0.into()))
            }
        }
    }

    /// Makes the edit at one of its places. `None` if the place has a shape that it cannot edit.
    pub(crate) fn make(&self, place: &mut Value, value: &Value) -> Option<()> {
        place.as_object()?;
        match self {
            Self::SetArg { flag, .. } => {
                let mut arguments = Arguments::of(place)?;
                arguments.set(flag, value.as_str()?);
                arguments.write(place)?;
            }
            Self::RemoveArg { flag, boolean, .. } => {
                let mut arguments = Arguments::of(place)?;
                arguments.remove(flag, *boolean);
                arguments.write(place)?;
            }
            Self::SetEnv { name, .. } | Self::RemoveEnv { name, .. } => {
                replace_variable(place, name.as_str(), value);
            }
            Self::SetKey { key, .. } => {
                (place["data"].is_object() || place["data"].is_null()).then_some(())?;
                place["data"][key.as_str()] = value.clone();
            }
            Self::SetField { field, .. } => {
                let old = &mut place[split(field).1];
                (!old.is_object() && !old.is_array()).then(|| *old = value.clone())?;
            }
        }
        Some(())
    }
}

/// The path to a field's parent, and its key there.
fn split(field: &Field) -> (&str, &str) {
    field.as_str().rsplit_once('/').unwrap_or_default()
}

/// The variable keeps its place in the list, since later ones may refer to it. Null removes it.
fn replace_variable(container: &mut Value, name: &str, value: &Value) {
    let mut new = (!value.is_null()).then(|| json!({"name": name, "value": value}));
    let replace = |old: &Value| {
        if old["name"] == name {
            new.take()
        } else {
            Some(old.clone())
        }
    };
    let mut variables: Vec<_> = items(&container["env"]).filter_map(replace).collect();
    variables.extend(new);
    if !items(&container["env"]).eq(&variables) {
        container["env"] = variables.into();
    }
}

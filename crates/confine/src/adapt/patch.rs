//! The JSON patch between two values. It names only what changed, so a new image or setting in the
//! chart survives it; and it tests each position that it relies on, so a chart whose shape has
//! changed fails rather than being patched in the wrong place.

use serde_json::{Map, Value, json};

pub(super) fn between(old: &Value, new: &Value) -> Value {
    let mut patch = Patch::default();
    patch.value("", old, new);
    patch.0.into()
}

#[derive(Default)]
struct Patch(Vec<Value>);

impl Patch {
    fn push(&mut self, op: &str, path: &str, value: &Value) {
        self.0.push(json!({"op": op, "path": path, "value": value}));
    }

    fn value(&mut self, path: &str, old: &Value, new: &Value) {
        match (old, new) {
            _ if old == new => {}
            (Value::Object(old), Value::Object(new)) => self.fields(path, old, new),
            (Value::Array(old), Value::Array(new)) if only_grew(old, new) => {
                self.insertions(path, old, new)
            }
            _ => {
                self.push("test", path, old);
                self.push("add", path, new);
            }
        }
    }

    fn fields(&mut self, path: &str, old: &Map<String, Value>, new: &Map<String, Value>) {
        let below = |key: &str| format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
        let gone = old.keys().filter(|key| !new.contains_key(*key));
        self.0
            .extend(gone.map(|key| json!({"op": "remove", "path": below(key)})));
        for (key, value) in new {
            // kustomize lets a test for null pass on an absent field.
            self.value(&below(key), old.get(key).unwrap_or(&Value::Null), value);
        }
    }

    fn insertions(&mut self, path: &str, old: &[Value], new: &[Value]) {
        let mut old = old.iter().peekable();
        for (index, entry) in new.iter().enumerate() {
            let at = format!("{path}/{index}");
            match old.next_if(|before| is_same_entry(before, entry)) {
                Some(before) if before != entry => {
                    self.push("test", &format!("{at}/name"), &before["name"]);
                    self.value(&at, before, entry);
                }
                Some(_) => {}
                None if index == 0 || old.peek().is_some() => self.push("add", &at, entry),
                None => self.push("add", &format!("{path}/-"), entry),
            }
        }
    }
}

fn is_same_entry(old: &Value, new: &Value) -> bool {
    old == new || (old["name"].is_string() && old["name"] == new["name"])
}

fn only_grew(old: &[Value], new: &[Value]) -> bool {
    let mut rest = new.iter();
    old.iter()
        .all(|before| rest.any(|entry| is_same_entry(before, entry)))
}

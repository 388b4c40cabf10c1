//! What we read from a manifest is what the next reader gets from our output, whether it was
//! kept, edited in place or written afresh, and however the file was saved.

use corral_manifest::{Object, yaml};
use serde_json::Value;

use crate::saving::as_on_windows;

/// The input is a file of manifests.
pub fn check(input: &[u8]) {
    let objects = match yaml::read("input", input) {
        Ok(objects) => objects,
        Err(error) => return assert!((1..=input.len() + 2).contains(&error.at.line)),
    };
    reads_as(yaml::write(&objects).as_bytes(), &objects);

    let afresh = objects.iter().map(|object| object.value().clone().into());
    let afresh: Vec<Object> = afresh.collect();
    for object in reads_as(yaml::write(&afresh).as_bytes(), &objects) {
        assert_eq!(object.ambiguities(), []);
    }

    let mut edited = objects.clone();
    for object in &mut edited {
        assert!(object.position("/metadata/name").is_some());
        object.set_namespace("on");
        object.annotate("example.com/note", "a: b\n# c\n");
    }
    reads_as(yaml::write(&edited).as_bytes(), &edited);

    if let Some(windows) = as_on_windows(input) {
        reads_as(&windows, &objects);
    }
}

fn reads_as(file: &[u8], expected: &[Object]) -> Vec<Object> {
    let read = yaml::read("output", file).unwrap();
    assert_eq!(read.len(), expected.len());
    for (read, expected) in read.iter().zip(expected) {
        let (read, expected) = (read.value(), expected.value());
        assert!(same(read, expected), "{read} is not {expected}");
    }
    read
}

/// The server cannot tell `1.0` from `1`.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && (a.iter()).all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}

//! The field numbers of `apiextensions.k8s.io/v1`, for all that a derived definition can hold.

use super::transcode::Table;
use super::transcode::Type::{
    Double, Flag, Integer, Items, Json, List, Map, Nested, Schema, SchemaOrFlag, Text, Time,
};

pub(super) const DEFINITION: Table = &[
    ("metadata", 1, Nested(METADATA)),
    ("spec", 2, Nested(SPEC)),
    ("status", 3, Nested(STATUS)),
];

const METADATA: Table = &[
    ("name", 1, Text),
    ("uid", 5, Text),
    ("resourceVersion", 6, Text),
    ("generation", 7, Integer),
    ("creationTimestamp", 8, Time),
    ("annotations", 12, Map(&Text)),
];

const SPEC: Table = &[
    ("group", 1, Text),
    ("names", 3, Nested(NAMES)),
    ("scope", 4, Text),
    ("versions", 7, List(&Nested(VERSION))),
    ("conversion", 9, Nested(&[("strategy", 1, Text)])),
];

const NAMES: Table = &[
    ("plural", 1, Text),
    ("singular", 2, Text),
    ("shortNames", 3, List(&Text)),
    ("kind", 4, Text),
    ("listKind", 5, Text),
    ("categories", 6, List(&Text)),
];

const VERSION: Table = &[
    ("name", 1, Text),
    ("served", 2, Flag),
    ("storage", 3, Flag),
    ("schema", 4, Nested(&[("openAPIV3Schema", 1, Schema)])),
    ("subresources", 5, Nested(SUBRESOURCES)),
    (
        "selectableFields",
        9,
        List(&Nested(&[("jsonPath", 1, Text)])),
    ),
];

const SUBRESOURCES: Table = &[("status", 1, Nested(&[])), ("scale", 2, Nested(SCALE))];

const SCALE: Table = &[
    ("specReplicasPath", 1, Text),
    ("statusReplicasPath", 2, Text),
];

const STATUS: Table = &[
    ("conditions", 1, List(&Nested(CONDITION))),
    ("acceptedNames", 2, Nested(NAMES)),
    ("storedVersions", 3, List(&Text)),
];

const CONDITION: Table = &[
    ("type", 1, Text),
    ("status", 2, Text),
    ("lastTransitionTime", 3, Time),
    ("reason", 4, Text),
    ("message", 5, Text),
];

/// Without the keywords that the server refuses in a definition, such as `$ref`.
pub(super) const SCHEMA: Table = &[
    ("description", 4, Text),
    ("type", 5, Text),
    ("format", 6, Text),
    ("title", 7, Text),
    ("default", 8, Json),
    ("maximum", 9, Double),
    ("exclusiveMaximum", 10, Flag),
    ("minimum", 11, Double),
    ("exclusiveMinimum", 12, Flag),
    ("maxLength", 13, Integer),
    ("minLength", 14, Integer),
    ("pattern", 15, Text),
    ("maxItems", 16, Integer),
    ("minItems", 17, Integer),
    ("multipleOf", 19, Double),
    ("enum", 20, List(&Json)),
    ("maxProperties", 21, Integer),
    ("minProperties", 22, Integer),
    ("required", 23, List(&Text)),
    ("items", 24, Items),
    ("allOf", 25, List(&Schema)),
    ("oneOf", 26, List(&Schema)),
    ("anyOf", 27, List(&Schema)),
    ("not", 28, Schema),
    ("properties", 29, Map(&Schema)),
    ("additionalProperties", 30, SchemaOrFlag),
    ("externalDocs", 35, Nested(EXTERNAL_DOCS)),
    ("example", 36, Json),
    ("nullable", 37, Flag),
    ("x-kubernetes-preserve-unknown-fields", 38, Flag),
    ("x-kubernetes-embedded-resource", 39, Flag),
    ("x-kubernetes-int-or-string", 40, Flag),
    ("x-kubernetes-list-map-keys", 41, List(&Text)),
    ("x-kubernetes-list-type", 42, Text),
    ("x-kubernetes-map-type", 43, Text),
    ("x-kubernetes-validations", 44, List(&Nested(RULE))),
];

const EXTERNAL_DOCS: Table = &[("description", 1, Text), ("url", 2, Text)];

const RULE: Table = &[
    ("rule", 1, Text),
    ("message", 2, Text),
    ("messageExpression", 3, Text),
    ("reason", 4, Text),
    ("fieldPath", 5, Text),
    ("optionalOldSelf", 6, Flag),
];

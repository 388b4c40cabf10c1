//! Content negotiation, cut down to the encodings that can be merged.

use crate::Status;

/// How bytes on the wire are encoded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    /// `application/json`
    Json,
    /// `application/vnd.kubernetes.protobuf`
    Protobuf,
}

impl Encoding {
    /// The encoding of a media type, with or without parameters.
    pub fn of(media_type: &str) -> Option<Self> {
        let essence = media_type.split(';').next()?.trim();
        [Self::Json, Self::Protobuf]
            .into_iter()
            .find(|e| essence.eq_ignore_ascii_case(e.media_type()))
    }

    /// The `Content-Type` of an object or a list.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Protobuf => "application/vnd.kubernetes.protobuf",
        }
    }

    /// The `Content-Type` of a watch.
    pub fn stream_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Protobuf => "application/vnd.kubernetes.protobuf;stream=watch",
        }
    }
}

/// What stands for each object in an answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Form {
    /// The object itself.
    Object,
    /// Its metadata, in this `apiVersion`.
    Metadata(String),
    /// A row of a Table, in this `apiVersion`.
    Table(String),
}

/// What a client accepts, best first, without the encodings that we cannot merge.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Accept(Vec<(Encoding, Form)>);

impl Accept {
    /// Reads an `Accept` header. A client that wants only CBOR or YAML is given JSON.
    pub fn parse(header: &str) -> Result<Self, Status> {
        let mut choices: Vec<_> = header.split(',').filter_map(choice).collect();
        choices.sort_by(|a, b| b.0.total_cmp(&a.0));
        if !choices.is_empty() {
            return Ok(Self(
                choices.into_iter().map(|(_, choice)| choice).collect(),
            ));
        }
        if header.trim().is_empty()
            || header.contains("application/cbor")
            || header.contains("application/yaml")
        {
            return Ok(Self::json());
        }
        Err(Status::new(
            406,
            "only application/json and application/vnd.kubernetes.protobuf are served",
        ))
    }

    /// Whole objects in JSON.
    pub fn json() -> Self {
        Self(vec![(Encoding::Json, Form::Object)])
    }

    /// The first choice.
    pub fn best(&self) -> (Encoding, Form) {
        self.0
            .first()
            .cloned()
            .unwrap_or((Encoding::Json, Form::Object))
    }

    /// An encoding in which the client can read a failure, whatever the resource.
    pub fn for_status(&self) -> Encoding {
        let json = self
            .0
            .iter()
            .any(|(encoding, _)| *encoding == Encoding::Json);
        if json {
            Encoding::Json
        } else {
            Encoding::Protobuf
        }
    }

    /// The header with which to ask for a list.
    pub fn for_list(&self) -> String {
        self.header("PartialObjectMetadataList")
    }

    /// The header with which to ask for one object, or a watch.
    pub fn for_object(&self) -> String {
        self.header("PartialObjectMetadata")
    }

    fn header(&self, metadata_kind: &str) -> String {
        let ranges = self.0.iter().map(|(encoding, form)| {
            let media_type = encoding.media_type();
            let (kind, api_version) = match form {
                Form::Object => return media_type.to_owned(),
                Form::Metadata(api_version) => (metadata_kind, api_version),
                Form::Table(api_version) => ("Table", api_version),
            };
            format!(
                "{media_type};as={kind};g={}",
                api_version.replace('/', ";v=")
            )
        });
        ranges.collect::<Vec<_>>().join(",")
    }
}

/// One media range that we can serve, with its weight.
fn choice(range: &str) -> Option<(f32, (Encoding, Form))> {
    let parameter = |name| {
        let mut pairs = range.rsplit(';').filter_map(|pair| pair.split_once('='));
        pairs
            .find(|(key, _)| key.trim() == name)
            .map(|(_, value)| value.trim())
    };
    // Among equal weights, the server puts a wildcard last.
    let (mut encoding, handicap) = match range.split(';').next()?.trim() {
        "*/*" | "application/*" => (Encoding::Json, 0.0001),
        essence => (Encoding::of(essence)?, 0.0),
    };
    let api_version = || match (parameter("g")?, parameter("v")?) {
        (group @ "meta.k8s.io", version @ ("v1" | "v1beta1")) => Some(format!("{group}/{version}")),
        _ => None,
    };
    let form = match parameter("as") {
        None if parameter("g").or(parameter("v")).is_none() => Form::Object,
        Some("Table") if encoding == Encoding::Json => Form::Table(api_version()?),
        Some("PartialObjectMetadata" | "PartialObjectMetadataList") => {
            Form::Metadata(api_version()?)
        }
        _ => return None,
    };
    if !matches!(parameter("stream"), None | Some("" | "watch")) {
        return None;
    }
    // In protobuf, that version's list has its metadata and its items under each other's numbers.
    if matches!(&form, Form::Metadata(api_version) if api_version.ends_with("beta1")) {
        encoding = Encoding::Json;
    }
    let weight = parameter("q").map_or(1.0, |text| text.parse().unwrap_or(0.0));
    Some((weight - handicap, (encoding, form)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_merged_is_dropped() {
        for header in [
            "",
            "*/*",
            "application/yaml",
            "application/cbor,application/json;q=0.9",
        ] {
            assert_eq!(Accept::parse(header).unwrap(), Accept::json(), "{header}");
        }
        assert_eq!(Accept::parse("text/html").unwrap_err().code, 406);
    }

    #[test]
    fn weights_decide_the_order() {
        let accept =
            Accept::parse("application/json;q=0.5, application/vnd.kubernetes.protobuf").unwrap();
        assert_eq!(
            accept.for_list(),
            "application/vnd.kubernetes.protobuf,application/json"
        );
    }

    #[test]
    fn metadata_is_asked_for_by_the_kind_that_fits_the_request() {
        let header = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
        let accept = Accept::parse(header).unwrap();
        assert_eq!(accept.for_object(), header);
        assert_eq!(
            accept.for_list(),
            header.replace("Metadata", "MetadataList")
        );
    }
}

//! Reads a profile's file. Nothing in it is ignored, and each fault has its line.

use std::{fmt, marker::PhantomData, str::FromStr};

use corral_api::did_you_mean;
use corral_manifest::text::printable;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_saphyr::Spanned;

use crate::Profile;

/// The size of the largest profile that is read.
pub const MAX_BYTES: usize = 1 << 18;
const VERSION: u32 = 1;

/// Why a file is not a profile. It is safe to print.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{at}: {cause}")]
pub struct Error {
    /// The file's name, with a line and a column if the fault has one.
    pub at: String,
    /// What is wrong.
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "u32")]
#[schemars(inline, extend("const" = VERSION))]
pub(crate) struct FormatVersion(u32);

impl TryFrom<u32> for FormatVersion {
    type Error = String;

    fn try_from(number: u32) -> Result<Self, String> {
        (number == VERSION)
            .then_some(Self(number))
            .ok_or_else(|| unknown(&number.to_string()))
    }
}

fn unknown(version: &str) -> String {
    format!("version {version:?} is not known; this kube-corral reads version {VERSION}")
}

impl Profile {
    /// Reads YAML or JSON, in UTF-8 or in UTF-16 with a byte order mark.
    pub fn parse(file_name: &str, bytes: &[u8]) -> Result<Self, Error> {
        /// A later version may have keys that we don't know, so this is read first.
        #[derive(Deserialize)]
        struct Versioned {
            version: Spanned<String>,
        }

        let fault = |at: Option<serde_saphyr::Location>, cause: &str| Error {
            at: printable(file_name)
                + &at.map_or_else(String::new, |at| format!(":{}:{}", at.line(), at.column())),
            cause: printable(cause),
        };
        if bytes.len() > MAX_BYTES {
            return Err(fault(None, "a profile cannot be larger than 256 KiB"));
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if malformed {
            return Err(fault(None, "the profile is not UTF-8; save it as UTF-8"));
        }
        if let Ok(Versioned { version }) = serde_saphyr::from_str(&text)
            && version.value != VERSION.to_string()
        {
            return Err(fault(Some(version.referenced), &unknown(&version.value)));
        }
        let profile: Option<Self> = serde_saphyr::from_str(&text).map_err(|error| {
            let error = error.without_snippet();
            fault(error.location(), &cause(error))
        })?;
        profile.ok_or_else(|| fault(None, "the profile is empty"))
    }
}

fn cause(error: &serde_saphyr::Error) -> String {
    let not_among = |word: &str, what: &str, known: &[&str]| match did_you_mean(word, known) {
        none if none.is_empty() => format!("{word:?} is not {what}; use {}", known.join(", ")),
        hint => format!("{word:?} is not {what}{hint}"),
    };
    match error {
        serde_saphyr::Error::SerdeUnknownField {
            field, expected, ..
        } => not_among(field, "a key", expected),
        serde_saphyr::Error::SerdeUnknownVariant {
            variant, expected, ..
        } => not_among(variant, "known here", expected),
        other => {
            let again = other
                .location()
                .map(|at| format!(" at line {}, column {}", at.line(), at.column()));
            other
                .render_with_formatter(&serde_saphyr::UserMessageFormatter)
                .replace(
                    "invalid u32",
                    "write the version as a number, with no quotes",
                )
                .replace("mapping start", "keys and values")
                .replace("sequence start", "a list, as in [a, b]")
                .replace(&again.unwrap_or_default(), "")
        }
    }
}

/// Reads text and parses it. A fault raised within the visitor keeps the position of the text.
pub(crate) fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(
    input: D,
) -> Result<T, D::Error> {
    struct Parse<T>(PhantomData<T>);

    impl<T: FromStr<Err = String>> de::Visitor<'_> for Parse<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("text")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
    }

    input.deserialize_string(Parse(PhantomData))
}

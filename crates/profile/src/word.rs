//! Names that a profile may hold. Each is checked as it is read, so it is safe to print anywhere.

/// Defines a string that only `$check` can make, whichever format it is read from.
macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $check:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
        pub struct $name(String);

        impl $name {
            /// The text itself.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let check: fn(&str) -> Result<String, String> = $check;
                check(text).map(Self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                crate::read::parsed(input)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}
pub(crate) use checked_text;

/// `text`, if it has 1 to 253 characters that are letters, digits or among `marks`.
pub(crate) fn made_of(text: &str, marks: &str) -> Result<String, String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || marks.contains(c);
    if (1..=253).contains(&text.len()) && text.chars().all(allowed) {
        return Ok(text.into());
    }
    Err(format!(
        "{text:?} must have 1 to 253 characters, each a letter, a digit or one of {marks}"
    ))
}

checked_text!(
    /// A name made of letters, digits, `-`, `_`, `.` and `/`.
    Word,
    |text| made_of(text, "-_./")
);

checked_text!(
    /// A command-line flag with its dashes and without its value, such as `--namespace`.
    Flag,
    |text| {
        if !text.starts_with('-') || text.trim_start_matches('-').is_empty() || text.contains('=') {
            return Err(format!("{text:?} is not a flag; write it as in --namespace, with no value"));
        }
        made_of(text, "-_.")
    }
);

//! Amounts of CPU and memory, as a pod spec writes them.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_json::Value;

const SUFFIXES: [(&str, f64); 15] = [
    ("Ei", (1_u64 << 60) as f64),
    ("Pi", (1_u64 << 50) as f64),
    ("Ti", (1_u64 << 40) as f64),
    ("Gi", (1_u64 << 30) as f64),
    ("Mi", (1_u64 << 20) as f64),
    ("Ki", 1024.0),
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
];

/// An amount, in thousandths of a core or of a byte.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "String")]
pub struct Quantity(pub u64);

impl Quantity {
    /// So many MiB.
    pub const fn mebibytes(count: u64) -> Self {
        Self((count << 20) * 1000)
    }

    /// The amount in a field, which may be a string or a number.
    pub fn of(value: &Value) -> Option<Self> {
        value.clone().try_into().ok()
    }
}

impl TryFrom<Value> for Quantity {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        (value.as_str()).map_or_else(|| value.to_string().parse(), str::parse)
    }
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let scaled = |(suffix, scale): &(&str, f64)| Some((text.strip_suffix(suffix)?, *scale));
        let (number, scale) = SUFFIXES.iter().find_map(scaled).unwrap_or((text, 1.0));
        match number.parse::<f64>() {
            Ok(number) if number.is_finite() && number >= 0.0 => {
                Ok(Self((number * scale * 1000.0).round() as u64))
            }
            _ => Err(format!("{text:?} is not an amount, such as 50m or 64Mi")),
        }
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [("Gi", 1000 << 30), ("Mi", 1000 << 20), ("", 1000)];
        let divides = |(_, unit): &(&str, u64)| self.0 >= *unit && self.0.is_multiple_of(*unit);
        let (suffix, unit) = units.into_iter().find(divides).unwrap_or(("m", 1));
        write!(out, "{}{suffix}", self.0 / unit)
    }
}

impl From<Quantity> for String {
    fn from(amount: Quantity) -> Self {
        amount.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_read_and_written_back_exactly() {
        let cases = [
            ("0.1", "100m"),
            ("2", "2"),
            ("1024Mi", "1Gi"),
            ("1.5Gi", "1536Mi"),
            ("1e3", "1000"),
            ("1M", "1000000"),
        ];
        for (text, written) in cases {
            assert_eq!(text.parse::<Quantity>().unwrap().to_string(), written);
        }
        for bad in ["", "Mi", "-1", "1mi", "inf", "NaN"] {
            assert!(bad.parse::<Quantity>().is_err(), "{bad}");
        }
    }
}

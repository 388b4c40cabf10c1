//! Settings that may be written in several shapes: as text, as a list or as a mapping.
//!
//! A derived untagged enum would lose the cause and the position of a fault. These keep both.

use std::{fmt, iter, marker::PhantomData};

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Unexpected, Visitor};

/// A setting that takes the shapes whose methods it defines, and refuses the others.
pub(crate) trait Shaped: Sized {
    /// What an error says that it should have been.
    const EXPECTED: &str;

    fn from_text<E: de::Error>(text: &str) -> Result<Self, E> {
        Err(E::invalid_type(Unexpected::Str(text), &Self::EXPECTED))
    }

    fn from_list<'de, A: SeqAccess<'de>>(_: A) -> Result<Self, A::Error> {
        Err(de::Error::invalid_type(Unexpected::Seq, &Self::EXPECTED))
    }

    fn from_map<'de, A: MapAccess<'de>>(map: A) -> Result<Self, A::Error>;
}

/// The whole of a [`Shaped`] type's `Deserialize`.
pub(crate) fn read<'de, D: Deserializer<'de>, T: Shaped>(input: D) -> Result<T, D::Error> {
    input.deserialize_any(AnyShape(PhantomData))
}

pub(crate) fn items<'de, A: SeqAccess<'de>, T: Deserialize<'de>>(
    mut list: A,
) -> Result<Vec<T>, A::Error> {
    iter::from_fn(|| list.next_element().transpose()).collect()
}

/// In the order in which they are written.
pub(crate) fn entries<'de, A: MapAccess<'de>, T: Deserialize<'de>>(
    mut map: A,
) -> impl Iterator<Item = Result<(T, T), A::Error>> {
    iter::from_fn(move || map.next_entry().transpose())
}

struct AnyShape<T>(PhantomData<T>);

impl<'de, T: Shaped> Visitor<'de> for AnyShape<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(T::EXPECTED)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        T::from_text(text)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<T, A::Error> {
        T::from_list(list)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        T::from_map(map)
    }
}

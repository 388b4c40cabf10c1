//! The choices of one run.

mod choices;
mod rules;
mod selection;

pub use choices::{Options, flag};
pub use rules::Rules;
pub(crate) use selection::NAME_LABEL;
pub use selection::Selection;

//! What one identity sees of one resource, and which versions it may resume from.
//!
//! A [spec](spec::ViewSpec) says what a view holds. A [layout](layout::Layout) cuts it into upstream
//! requests that the caller's rights allow. The [state](state::ViewState) keeps the layout and the
//! history in step as both of those change.

pub(crate) mod fences;
pub(crate) mod key;
pub(crate) mod layout;
pub(crate) mod served;
#[cfg(test)]
mod simulation;
pub(crate) mod spec;
pub(crate) mod state;

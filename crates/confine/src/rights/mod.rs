//! The arithmetic on rights that several passes share. Nothing here makes an object.

mod guardable;
mod narrow;
mod restrict;
mod sidecar_needs;
mod split;
mod tame;

pub(crate) use guardable::{
    admin_resources, is_guardable, is_harmless_bind, is_mark, unguarded_admin_writes, writes_to,
};
pub(crate) use narrow::narrow;
pub(crate) use restrict::{Target, admit_unread, escaping, restrict, without_urls};
pub(crate) use sidecar_needs::SidecarNeeds;
pub(crate) use split::{SplitRights, namespaces, resource_of};
pub(crate) use tame::tame;

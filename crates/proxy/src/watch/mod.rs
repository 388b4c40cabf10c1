//! A merged watch: opening it, one upstream watch for each shard, and the stream to the client.

pub(crate) mod cache;
pub(crate) mod connection;
pub(crate) mod filter;
pub(crate) mod follower;
pub(crate) mod frames;
pub(crate) mod open;
pub(crate) mod outbox;
pub(crate) mod replay;
pub(crate) mod shards;
pub(crate) mod stream;
pub(crate) mod upstream;
pub(crate) mod websocket;

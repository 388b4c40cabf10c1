//! `confine --rules`, `--aggregate` and `--cluster-wide`, `extend`, and OLM bundles.

mod bundles;
mod extending;
mod on_node;
mod site;

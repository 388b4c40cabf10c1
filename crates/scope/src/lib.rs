//! Scope policy, routing, and the list and watch state machines.

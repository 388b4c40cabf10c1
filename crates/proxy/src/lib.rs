//! The listener, the upstream pool and the serving of merged views.

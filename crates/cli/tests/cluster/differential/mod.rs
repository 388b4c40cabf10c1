//! A confined caller's answers, compared with those that the server gives a caller with more rights.

mod lists;
mod requests;

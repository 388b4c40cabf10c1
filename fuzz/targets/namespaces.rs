//! libFuzzer's way into [`corral_fuzz::namespaces`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| corral_fuzz::namespaces::check(input));

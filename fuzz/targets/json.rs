//! libFuzzer's way into [`corral_fuzz::json`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| corral_fuzz::json::check(input));

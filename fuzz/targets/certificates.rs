//! libFuzzer's way into [`corral_fuzz::certificates`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| corral_fuzz::certificates::check(input));

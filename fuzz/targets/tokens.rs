//! libFuzzer's way into [`corral_fuzz::tokens`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| corral_fuzz::tokens::check(input));

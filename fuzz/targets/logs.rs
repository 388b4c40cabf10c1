//! libFuzzer's way into [`corral_fuzz::logs`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| corral_fuzz::logs::check(input));

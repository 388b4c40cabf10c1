//! libFuzzer's way into [`corral_fuzz::requests`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| corral_fuzz::requests::check(input));

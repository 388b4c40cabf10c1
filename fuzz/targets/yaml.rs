//! libFuzzer's way into [`corral_fuzz::yaml`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| corral_fuzz::yaml::check(input));

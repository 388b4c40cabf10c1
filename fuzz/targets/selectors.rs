//! libFuzzer's way into [`corral_fuzz::selectors`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| corral_fuzz::selectors::check(input));

//! libFuzzer's way into [`corral_fuzz::kubeconfigs`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| corral_fuzz::kubeconfigs::check(input));

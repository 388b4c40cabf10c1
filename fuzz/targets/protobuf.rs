//! libFuzzer's way into [`corral_fuzz::protobuf`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| corral_fuzz::protobuf::check(input));

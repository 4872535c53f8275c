#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| toolward_fuzz::conditions::check(input));

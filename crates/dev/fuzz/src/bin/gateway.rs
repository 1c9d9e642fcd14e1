#![no_main]
libfuzzer_sys::fuzz_target!(|input: &[u8]| toolweir_fuzz::gateway::check(input));

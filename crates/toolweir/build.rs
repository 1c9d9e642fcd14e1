//! Packs the binary's relocations where the C library can read them so. Unpacked, every process maps 1.4 MB of them.

use std::env::var;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let answer = Command::new("getconf").arg("GNU_LIBC_VERSION").output().map(|ran| ran.stdout).unwrap_or_default();
    let minor = String::from_utf8_lossy(&answer).trim().strip_prefix("glibc 2.").and_then(|minor| minor.parse().ok());
    if var("HOST") == var("TARGET") && minor >= Some(36_u32) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

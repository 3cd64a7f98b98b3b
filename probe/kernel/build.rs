//! Compiles the eBPF programs, which the crate embeds.

use std::env;
use std::process::{Command, exit};

fn main() {
    println!("cargo::rerun-if-changed=bpf");
    println!("cargo::rerun-if-env-changed=CLANG");
    let variable = |name| env::var(name).expect("cargo sets it");
    let clang = env::var("CLANG").unwrap_or_else(|_| "clang".into());
    let target = if variable("CARGO_CFG_TARGET_ENDIAN") == "big" { "bpfeb" } else { "bpfel" };
    // -g makes the BTF that fits the programs to the running kernel.
    let compiled = Command::new(&clang)
        .args(["-target", target, "-O2", "-g", "-fdebug-compilation-dir=.", "-Wall", "-c", "bpf/capture.c", "-o"])
        .arg(format!("{}/capture.o", variable("OUT_DIR")))
        .status();
    match compiled {
        Ok(status) if status.success() => return,
        Ok(status) => eprintln!("{clang} could not compile bpf/capture.c ({status})."),
        Err(error) => eprintln!("cannot run {clang}: {error}."),
    }
    eprintln!("The probe's eBPF programs need clang 12 or later: install it (apt install clang), or set CLANG.");
    exit(1);
}

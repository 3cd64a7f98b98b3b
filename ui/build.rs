//! Builds the UI into `OUT_DIR/dist`, or copies the folder that `PREBUILT_UI` names.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, io};

const LEAST_NODE: [u32; 2] = [20, 19];
const LOCK: &str = "package-lock.json";
const FILES: [&str; 5] = ["package.json", LOCK, "index.html", "tsconfig.json", "vite.config.ts"];

fn main() -> ExitCode {
    match build() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("cannot build the web UI: {error}");
            ExitCode::FAILURE
        }
    }
}

fn build() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or_else(|| io::Error::other("OUT_DIR is not set"))?);
    let dist = out.join("dist");
    println!("cargo::rerun-if-env-changed=PREBUILT_UI");
    match env::var_os("PREBUILT_UI").filter(|folder| !folder.is_empty()) {
        Some(folder) => take_prebuilt(Path::new(&folder), &dist),
        None => compile(&out.join("npm"), &dist),
    }
}

fn take_prebuilt(folder: &Path, dist: &Path) -> io::Result<()> {
    // A relative path is the user's, who runs cargo at the top of the workspace.
    let folder = Path::new("..").join(folder);
    if !folder.join("index.html").is_file() {
        let folder = folder.display();
        return Err(io::Error::other(format!("PREBUILT_UI: {folder} has no index.html; run `npm run build` in ui/")));
    }
    println!("cargo::rerun-if-changed={}", folder.display());
    replace_folder(&folder, dist)
}

/// Works on a copy, so that the source tree may be read-only and a developer's `node_modules` is left alone.
fn compile(work: &Path, dist: &Path) -> io::Result<()> {
    check_tools()?;
    println!("cargo::rerun-if-changed=src");
    replace_folder(Path::new("src"), &work.join("src"))?;
    for file in FILES {
        println!("cargo::rerun-if-changed={file}");
        fs::copy(file, work.join(file))?;
    }
    let installed = work.join("node_modules").join("installed-from.json");
    if fs::read(&installed).ok() != Some(fs::read(LOCK)?) {
        run(Command::new("npm").args(["ci", "--include=dev", "--no-audit", "--no-fund"]).current_dir(work))?;
        fs::copy(LOCK, installed)?;
    }
    run(Command::new("npm").args(["run", "build", "--", "--emptyOutDir", "--outDir"]).arg(dist).current_dir(work))
}

fn check_tools() -> io::Result<()> {
    let lacking = |cause: String| {
        let [major, minor] = LEAST_NODE;
        io::Error::other(format!("{cause}; install Node.js {major}.{minor} or later with npm, or set PREBUILT_UI"))
    };
    let version = |tool: &str| match Command::new(tool).arg("--version").output() {
        Ok(output) => Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
        Err(_) => Err(lacking(format!("`{tool}` is not on PATH"))),
    };
    let node = version("node")?;
    if node.trim_start_matches('v').split('.').map_while(|number| number.parse::<u32>().ok()).lt(LEAST_NODE) {
        return Err(lacking(format!("`node` is too old ({node})")));
    }
    version("npm").map(drop)
}

fn run(command: &mut Command) -> io::Result<()> {
    // Cargo reads a build script's standard output as instructions.
    let status = command.stdout(io::stderr()).status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(format!("{command:?} failed: {status}"))) }
}

fn replace_folder(from: &Path, to: &Path) -> io::Result<()> {
    if to.exists() {
        fs::remove_dir_all(to)?;
    }
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            replace_folder(&entry.path(), &target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}

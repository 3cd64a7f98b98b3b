//! The node name that each running kube-proxy acts for.

use heddle_model::report::KubeProxy;

use super::{node_name, settings};
use crate::procfs::Process;

pub const NAME: &str = "kube-proxy";

/// Each of this host's, or why its name is unknown. A guess would raise a false finding.
pub fn find(processes: &[Process]) -> Vec<Result<KubeProxy, String>> {
    // One that serves this host is in its network namespace. A nested node's is not.
    let ours = |process: &&Process| process.name == NAME && process.shares("net").unwrap_or(process.depth <= 1);
    processes.iter().filter(ours).map(read).collect()
}

fn read(process: &Process) -> Result<KubeProxy, String> {
    let unknown = |what: &str| format!("cannot read {what}, so its node name is not checked; this needs root");
    let named = |node_name, name_origin| Ok(KubeProxy { process: process.key, node_name, name_origin });
    // This is one of the few flags that beat the file.
    if let Some(name) = process.flag("hostname-override").and_then(node_name) {
        return named(name, "its --hostname-override flag".into());
    }
    if let Some(path) = process.flag("config") {
        let file = process.file(path).map_err(|error| unknown(&format!("its config file {path} ({error})")))?;
        if let Some(name) = settings(&file)["hostnameOverride"].as_str().and_then(node_name) {
            return named(name, format!("hostnameOverride in its config file {path}"));
        }
    }
    let name = process.hostname().and_then(|name| node_name(&name)).ok_or_else(|| unknown("its hostname"))?;
    named(name, "its hostname".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::procfs;

    fn name(command: &str, config: &str) -> Result<String, String> {
        let proc = tempfile::tempdir().unwrap();
        procfs::testing::process(proc.path(), &[9], command, &[("/conf", config.as_bytes())]);
        find(&procfs::find(proc.path(), |_| true)).remove(0).map(|proxy| proxy.node_name)
    }

    #[test]
    fn the_flag_beats_the_file_which_beats_the_hostname() {
        let hostname = rustix::system::uname().nodename().to_str().unwrap().to_lowercase();
        assert_eq!(name("kube-proxy --config=/conf --hostname-override A", "hostnameOverride: b").unwrap(), "a");
        assert_eq!(name("kube-proxy --config=/conf", r#"{"hostnameOverride": " B "}"#).unwrap(), "b");
        let edited = format!("hostnameOverride: a\nhostnameOverride:\n{}  c", "  # a note\n".repeat(100));
        assert_eq!(name("kube-proxy --config=/conf", &edited).unwrap(), "c");
        assert_eq!(name("kube-proxy --config=/conf", r#"hostnameOverride: """#).unwrap(), hostname);
    }

    #[test]
    fn an_unreadable_file_gives_no_guess() {
        assert!(name("kube-proxy --config=/gone", "").unwrap_err().contains("/gone"));
    }
}

//! Makes the tokens that an app needs and was not given.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use heddle_uplink::Token;

use super::Config;

const LEAST_KEY_BYTES: usize = 32;

/// Fills in the tokens of `config`, and returns the API token if it is a generated one.
pub(super) fn settle(config: &mut Config) -> Result<Option<String>> {
    if let Some(dir) = &config.data_dir {
        fs::create_dir_all(dir).with_context(|| format!("cannot use {} as --data-dir", dir.display()))?;
    }
    let kept = |name| config.data_dir.as_ref().map(|dir| dir.join(name));
    let exposed = !config.on_loopback();

    let has_others = config.access_file.is_some() || config.review.is_some();
    if config.replica.is_some() {
        // A token that one replica made up would be refused by the others.
        let probes_get_in = config.probe_token.is_some() || has_others || !exposed;
        let people_get_in = config.has_login() || config.anonymous.is_some() || !exposed;
        ensure!(config.shared_probe_token.is_none(), "replicas cannot use --generate-probe-token; give them one token");
        ensure!(probes_get_in, "replicas make no tokens of their own; give them all the same --probe-token");
        ensure!(people_get_in, "replicas make no tokens of their own; give them all the same --api-token");
    }
    if config.probe_token.is_none() && (exposed || has_others || config.shared_probe_token.is_some()) {
        // Where probes have tokens of their own, this one serves only a probe inside this process.
        let path =
            config.shared_probe_token.clone().or_else(|| kept("probe-token").filter(|_| config.review.is_none()));
        config.probe_token = Some(Token::Value(obtain(path.as_deref())?));
        match path {
            Some(path) => tracing::info!("probes need the token in {}", path.display()),
            None if has_others => {}
            None => tracing::warn!(
                "no probe outside this process can report: give --probe-token, or --data-dir to keep a generated one"
            ),
        }
    }
    if config.has_login() || !exposed || config.anonymous.is_some() {
        return Ok(None);
    }
    let token = obtain(kept("api-token").as_deref())?;
    config.api_token = Some(Token::Value(token.clone()));
    Ok(Some(token))
}

/// Signs the sessions of people who log in by OIDC. Without a data folder, those end with the app.
pub(super) fn session_key(config: &Config) -> Result<String> {
    if let Some(replica) = config.replica.as_ref().filter(|_| config.oidc.is_some()) {
        let key =
            replica.session_key.as_ref().context("for a login by OIDC, give all replicas one --session-key-file")?;
        let key = key.read().context("--session-key-file")?;
        ensure!(key.len() >= LEAST_KEY_BYTES, "--session-key-file needs at least {LEAST_KEY_BYTES} random characters");
        return Ok(key);
    }
    obtain(config.data_dir.as_ref().filter(|_| config.oidc.is_some()).map(|dir| dir.join("session-key")).as_deref())
}

fn obtain(path: Option<&Path>) -> Result<String> {
    let fresh = data_encoding::HEXLOWER.encode(&rand::random::<[u8; 24]>());
    let Some(path) = path else { return Ok(fresh) };
    keep(path, fresh).with_context(|| format!("cannot keep a generated token in {}", path.display()))
}

/// The token in the file, which is `fresh` if there was no file.
fn keep(path: &Path, fresh: String) -> Result<String> {
    if path.try_exists()? {
        return Token::File(path.into()).read().context("mend the file, or delete it to get a new token");
    }
    // Written aside and renamed, so that a waiting probe never reads half of it.
    let draft = path.with_added_extension(format!("{:08x}", rand::random::<u32>()));
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create_new(true).open(&draft)?;
    let written = writeln!(file, "{fresh}").and_then(|()| file.sync_all()).and_then(|()| fs::rename(&draft, path));
    written.inspect_err(|_| drop(fs::remove_file(&draft)))?;
    Ok(fresh)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kept_token_is_read_as_probes_read_it_and_never_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("token");
        assert_eq!(obtain(Some(&path)).unwrap(), obtain(Some(&path)).unwrap());
        fs::write(&path, "\u{feff}edited\r\n").unwrap();
        assert_eq!(obtain(Some(&path)).unwrap(), "edited");
        for bad in [String::new(), "two words".into(), "x".repeat(3000)] {
            fs::write(&path, &bad).unwrap();
            assert!(format!("{:#}", obtain(Some(&path)).unwrap_err()).contains("delete it"));
            assert_eq!(fs::read_to_string(&path).unwrap(), bad);
        }
    }
}

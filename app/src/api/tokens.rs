//! Makes the tokens that an app needs and was not given.

use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use heddle_uplink::Token;

use super::Config;

/// Fills in the tokens of `config`, and returns the API token if it is a generated one.
pub(super) fn settle(config: &mut Config) -> Result<Option<String>> {
    if let Some(dir) = &config.data_dir {
        fs::create_dir_all(dir).with_context(|| format!("cannot use {} as --data-dir", dir.display()))?;
    }
    let kept = |name| config.data_dir.as_ref().map(|dir| dir.join(name));
    let exposed = !config.on_loopback();

    let has_others = config.access_file.is_some() || config.review.is_some();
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
    obtain(config.data_dir.as_ref().filter(|_| config.oidc.is_some()).map(|dir| dir.join("session-key")).as_deref())
}

fn obtain(path: Option<&Path>) -> Result<String> {
    let fresh = data_encoding::HEXLOWER.encode(&rand::random::<[u8; 24]>());
    let Some(path) = path else { return Ok(fresh) };
    keep(path, fresh).with_context(|| format!("cannot keep a generated token in {}", path.display()))
}

/// The token in the file, which is `fresh` if there was no file.
fn keep(path: &Path, fresh: String) -> Result<String> {
    match fs::read_to_string(path) {
        Ok(text) => {
            let token = text.trim_start_matches('\u{feff}').trim();
            let is_word = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
            ensure!(is_word, "the file holds no token; delete it to get a new one");
            return Ok(token.to_owned());
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(error.into()),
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

//! Begins, reads and ends the sessions of browsers.

use std::net::IpAddr;
use std::sync::atomic::Ordering;

use axum::http::{HeaderMap, StatusCode};

use super::attempts::LoginKind;
use super::keys::digest;
use super::{Access, CookieId, Credential, SESSION, Signer, browser_key, wrong_token};
use crate::auth::logouts::{LONGEST_SESSION_MS, Logout};
use crate::http::principal::Principal;
use crate::http::problem::{Problem, problem};

pub(super) const TOKEN_SESSION_MS: i64 = LONGEST_SESSION_MS;
/// The provider is asked only at login, so this is how long a person outlasts their removal there.
const PERSON_SESSION_MS: i64 = 8 * 3_600_000;
const USUAL_PORT: u16 = 4040;

impl Access {
    /// Browsers share cookies among all ports of a host, so a login to one app would replace that to another.
    pub fn name_cookie_by(&mut self, port: u16) {
        if port != USUAL_PORT {
            self.cookie.name = format!("{}_{port}", SESSION.name).leak();
        }
    }

    /// The holder of a token, and the cookie that stands for it. The session ends when the token goes.
    /// With a [`browser_key`], the cookie counts only beside that key.
    pub fn log_in(
        &self,
        token: &str,
        key: Option<String>,
        address: IpAddr,
        now_ms: i64,
    ) -> Result<(Principal, String), Problem> {
        if !self.has_tokens() {
            return Err(problem(StatusCode::UNAUTHORIZED, "this app has no API token to log in with"));
        }
        self.check_logouts_known()?;
        let (token, keys) = (token.trim(), self.keys.load());
        let hash = digest(token);
        let session = keys.tokens.get(&hash).and_then(|(name, _)| {
            let cookie_id = self.ended.list.read().issue(&format!("token {name}"), now_ms, TOKEN_SESSION_MS);
            let principal = self.principal(Credential::Token(hash, Some(cookie_id)), address, now_ms)?;
            Some((principal, self.signer_of(&hash).seal(SESSION, cookie_id, &key)))
        });
        let Some(session) = session else {
            self.attempts.wrong(LoginKind::People, address, token, now_ms)?;
            return Err(wrong_token());
        };
        self.attempts.right(LoginKind::People, address, token, now_ms)?;
        Ok(session)
    }

    /// The same for a person whom the OIDC provider vouches for. Absent if they have no role.
    pub fn welcome(&self, name: &str, groups: &[String], address: IpAddr, now_ms: i64) -> Option<(Principal, String)> {
        // A cookie holds 4 KiB, and a person may be in hundreds of groups.
        let keys = self.keys.load();
        let groups: Vec<_> = groups.iter().filter(|group| keys.knows_group(group)).cloned().collect();
        let cookie_id = self.ended.list.read().issue(&format!("person {name}"), now_ms, PERSON_SESSION_MS);
        let cookie = self.signer.seal(SESSION, cookie_id, &(name, &groups));
        Some((self.principal(Credential::Person(name.into(), groups, Some(cookie_id)), address, now_ms)?, cookie))
    }

    /// The request's sessions that have not ended for good, each with its holder if they have a role.
    pub fn open_sessions(
        &self,
        headers: &HeaderMap,
        address: IpAddr,
        now_ms: i64,
    ) -> Vec<(CookieId, Option<Principal>)> {
        let with_holder = |proof: Credential| Some((proof.cookie_id()?, self.principal(proof, address, now_ms)));
        let sessions = self.sessions(headers, address, now_ms).filter_map(with_holder);
        let may_be_unstored = self.ended.is_behind();
        sessions.filter(|(cookie_id, _)| may_be_unstored || !self.ended.list.read().holds(*cookie_id)).collect()
    }

    /// Waits for the disk. After an error, the session has ended only until a restart.
    pub fn end_session(&self, cookie_id: CookieId, now_ms: i64) -> anyhow::Result<()> {
        self.ended.add(Logout::One(cookie_id), now_ms)
    }

    /// For an entry from the stream that replicas share.
    pub fn learn_logout(&self, logout: Logout, now_ms: i64) {
        self.ended.list.write().add(logout, now_ms);
    }

    pub fn note_logouts_known(&self) {
        self.knows_logouts.store(true, Ordering::Release);
    }

    pub(super) fn check_logouts_known(&self) -> Result<(), Problem> {
        let detail = "this replica has yet to read from NATS which sessions have ended; try again";
        let known = self.knows_logouts.load(Ordering::Acquire);
        if known { Ok(()) } else { Err(problem(StatusCode::SERVICE_UNAVAILABLE, detail)) }
    }

    /// Those of the request's cookies that this app signed, and that come with the browser's key if they need one.
    pub(super) fn sessions(
        &self,
        headers: &HeaderMap,
        address: IpAddr,
        now_ms: i64,
    ) -> impl Iterator<Item = Credential> {
        let sessions = SESSION.values(headers).filter_map(move |value| self.session(&value, address, now_ms));
        sessions.filter(|(_, key)| key.is_none() || *key == browser_key(headers)).map(|(proof, _)| proof)
    }

    fn session(&self, value: &str, address: IpAddr, now_ms: i64) -> Option<(Credential, Option<String>)> {
        if let Some((cookie_id, (name, groups))) = self.signer.open(SESSION, value, now_ms) {
            return Some((Credential::Person(name, groups, Some(cookie_id)), None));
        }
        // On replicas a token alone signs its sessions, so a cookie can carry a guess at it. The same limit holds.
        let keys = self.keys.load();
        let barred = || self.attempts.open(LoginKind::People, address, now_ms).is_err();
        let mut allowed = keys.tokens.keys().filter(|hash| !(keys.guessable.contains(hash) && barred()));
        let proof = allowed.find_map(|hash| {
            self.signer_of(hash)
                .open(SESSION, value, now_ms)
                .map(|(cookie_id, key)| (Credential::Token(*hash, Some(cookie_id)), key))
        });
        if proof.is_none() && !keys.guessable.is_empty() {
            let _ = self.attempts.wrong(LoginKind::People, address, value, now_ms);
        }
        proof
    }

    fn signer_of(&self, token: &blake3::Hash) -> Signer {
        Signer::new(&blake3::keyed_hash(token.as_bytes(), self.ended.key.as_bytes()))
    }
}

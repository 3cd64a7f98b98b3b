//! Trades a token for a cookie, which a browser's streams can carry, and says who the caller is.

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use heddle_model::now_ms;

use super::Api;
use super::access::SESSION;
use super::extract::NoParams;
use super::principal::{Peer, Principal, Via};
use super::problem::problem;
use crate::schema::{Login, Problem, Session, SessionGrant};

/// Who the caller is and what they may do, or else how to log in. Needs no credential.
#[utoipa::path(get, path = "/api/v1/session", security(()), responses((status = OK, description = "The session", body = Session)))]
pub(super) async fn get_session(
    State(api): State<Api>,
    Peer(peer): Peer,
    _: NoParams,
    headers: HeaderMap,
) -> Result<Json<Session>, Problem> {
    match api.access.caller(&headers, peer, now_ms()) {
        // With no way to log in, the caller needs to hear the real cause.
        Err(problem) if problem.status == StatusCode::FORBIDDEN && logins(&api).is_empty() => Err(problem),
        caller => Ok(session(&api, caller.ok())),
    }
}

/// Logs in: sets a session cookie for the holder of an API token.
#[utoipa::path(
    post, path = "/api/v1/session", security(()), request_body = Login,
    responses((status = OK, description = "The new session", body = Session)),
)]
pub(super) async fn log_in(
    State(api): State<Api>,
    Peer(peer): Peer,
    _: NoParams,
    headers: HeaderMap,
    login: Result<Json<Login>, JsonRejection>,
) -> Result<impl IntoResponse, Problem> {
    // The parser's own words could quote the token.
    let detail = r#"send {"token": "..."} as application/json, in at most 16 KiB"#;
    let login = login.map_err(|rejection| problem(rejection.status(), detail))?;
    let (address, now) = (api.access.address(&headers, peer), now_ms());
    let (principal, value) = api.access.log_in(&login.token, address, now).inspect_err(|refusal| {
        if api.access.may_audit_stranger(address, now) {
            api.audit_failed_login("", Via::Token, address, &refusal.detail);
        }
    })?;
    api.audit(&principal, "login", None, Ok("logged in"));
    let cookie = SESSION.header(&value, principal.life_ms(now), api.access.is_secure(&headers));
    Ok(([(SET_COOKIE, cookie)], session(&api, Some(principal))))
}

/// Logs out: ends the session and its streams.
#[utoipa::path(
    delete, path = "/api/v1/session", security(()),
    responses((status = OK, description = "What the caller may still do", body = Session)),
)]
pub(super) async fn log_out(
    State(api): State<Api>,
    Peer(peer): Peer,
    _: NoParams,
    headers: HeaderMap,
) -> impl IntoResponse {
    let caller = || api.access.caller(&headers, peer, now_ms()).ok();
    if let Some(principal) = caller()
        && let Some(lease) = principal.proof.lease()
    {
        api.access.end_session(lease, now_ms());
        api.replica.iter().for_each(|replica| replica.share_logout(lease.into()));
        api.audit(&principal, "logout", None, Ok("logged out"));
    }
    ([(SET_COOKIE, SESSION.header("", 0, api.access.is_secure(&headers)))], session(&api, caller()))
}

fn logins(api: &Api) -> Vec<String> {
    let offered = [(Via::Oidc, api.oidc.is_some()), (Via::Token, api.access.has_tokens())];
    offered.into_iter().filter(|(_, offered)| *offered).map(|(via, _)| via.name().into()).collect()
}

fn session(api: &Api, caller: Option<Principal>) -> Json<Session> {
    let session = Session { logins: logins(api), ..Session::default() };
    let Some(caller) = caller else { return Json(session) };
    let grants = caller.grants.iter().map(|grant| SessionGrant {
        role: grant.role.name().into(),
        namespaces: grant.scope.namespaces().map(<[String]>::to_vec),
    });
    Json(Session {
        role: Some(caller.role.name().into()),
        logged_in: matches!(caller.via, Via::Token | Via::Oidc),
        grants: grants.collect(),
        user: Some(caller.name).filter(|_| caller.via != Via::Anonymous),
        ..session
    })
}

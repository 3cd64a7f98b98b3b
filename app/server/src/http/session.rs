//! Trades a token for a cookie, which a browser's streams can carry, and says who the caller is.

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse};
use heddle_model::now_ms;
use heddle_schema::{Login, Session, SessionGrant};

use super::Api;
use super::extract::NoParams;
use super::principal::{Peer, Principal, Via};
use super::problem::{Problem, problem};
use crate::auth::logouts::Logout;
use crate::auth::{CookieId, Credential, browser_key};

/// Who the caller is and what they may do, or else how to log in. Needs no credential.
#[utoipa::path(get, path = "/api/v1/session", security(()), responses((status = OK, description = "The session", body = Session)))]
pub(crate) async fn get_session(
    State(api): State<Api>,
    Peer(peer): Peer,
    _: NoParams,
    headers: HeaderMap,
) -> Result<Json<Session>, Problem> {
    match api.access.caller(&headers, peer, now_ms()) {
        // With no way to log in, the caller needs to hear the real cause.
        Err(problem) if problem.status == StatusCode::FORBIDDEN && logins(&api).is_empty() => Err(problem),
        Err(problem) if problem.status == StatusCode::SERVICE_UNAVAILABLE => Err(problem),
        caller => Ok(session(&api, caller.ok())),
    }
}

/// Logs in: sets a session cookie for the holder of an API token, and ends anyone else's session that it replaces.
#[utoipa::path(
    post, path = "/api/v1/session", security(()), request_body = Login,
    responses((status = OK, description = "The new session", body = Session)),
)]
pub(crate) async fn log_in(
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
    let (principal, value) =
        api.access.log_in(&login.token, browser_key(&headers), address, now).inspect_err(|refusal| {
            if api.access.may_audit_stranger(address, now) {
                api.audit_failed_login("", Via::Token, address, &refusal.detail);
            }
        })?;
    // The same link, opened again in another tab, must not close the first tab's terminals.
    let same_token = |old: &Principal| match (&old.proof, &principal.proof) {
        (Credential::Token(old, _), Credential::Token(new, _)) => old == new,
        _ => false,
    };
    let (own, others): (Vec<_>, Vec<_>) = (api.access.open_sessions(&headers, address, now).into_iter())
        .partition(|(_, holder)| holder.as_ref().is_some_and(same_token));
    if !others.is_empty() {
        end(&api, others).await?;
    }
    api.audit(&principal, "login", None, Ok("logged in"));
    let cookie = api.access.cookie.header(&value, principal.life_ms(now), api.access.is_secure(&headers));
    Ok((AppendHeaders(own.is_empty().then_some((SET_COOKIE, cookie))), session(&api, Some(principal))))
}

/// Logs out: ends the session and its streams.
#[utoipa::path(
    delete, path = "/api/v1/session", security(()),
    responses((status = OK, description = "What the caller may still do", body = Session)),
)]
pub(crate) async fn log_out(
    State(api): State<Api>,
    Peer(peer): Peer,
    _: NoParams,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Problem> {
    let (access, now) = (&api.access, now_ms());
    // A failure leaves the cookie, for another try that may reach another replica.
    end(&api, access.open_sessions(&headers, access.address(&headers, peer), now)).await?;
    let cookie = access.cookie.header("", 0, access.is_secure(&headers));
    Ok(([(SET_COOKIE, cookie)], session(&api, access.caller(&headers, peer, now).ok())))
}

/// Succeeds once the sessions would stay ended through a crash. In this process they end at once.
async fn end(api: &Api, sessions: Vec<(CookieId, Option<Principal>)>) -> Result<(), Problem> {
    let (shared, cookie_ids): (_, Vec<_>) = (api.clone(), sessions.iter().map(|(cookie_id, _)| *cookie_id).collect());
    // In a task of its own, which goes on if the caller hangs up.
    let ending = tokio::spawn(async move {
        let logouts: Vec<_> = cookie_ids.iter().copied().map(Logout::One).collect();
        let local = shared.clone();
        let store = move || {
            cookie_ids.iter().map(|cookie_id| local.access.end_session(*cookie_id, now_ms())).collect::<Vec<_>>()
        };
        tokio::task::spawn_blocking(store).await?.into_iter().collect::<anyhow::Result<()>>()?;
        if let Some(replica) = &shared.replica {
            anyhow::ensure!(replica.share_logouts(logouts).await, "this replica cannot write to NATS");
        }
        Ok(())
    });
    for principal in sessions.iter().filter_map(|(_, holder)| holder.as_ref()) {
        api.audit(principal, "logout", None, Ok("logged out"));
    }
    ending.await.unwrap_or_else(|panic| Err(panic.into())).map_err(|error| {
        let detail = format!("the logout is not stored, so a copy of the session's cookie may still work: {error:#}");
        problem(StatusCode::SERVICE_UNAVAILABLE, detail)
    })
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

//! Trades the API token for a cookie, which a browser's event streams can carry.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::header::{ORIGIN, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use heddle_model::now_ms;

use super::Api;
use super::access::{COOKIE_NAME, Caller, SESSION_LIFE};
use super::extract::NoParams;
use super::principal::Role;
use super::problem::problem;
use crate::schema::{Login, Problem, Session};

/// What the caller may do. Needs no credential.
#[utoipa::path(get, path = "/api/v1/session", security(()), responses((status = OK, description = "The session", body = Session)))]
pub(super) async fn get_session(
    State(api): State<Api>,
    _: NoParams,
    headers: HeaderMap,
) -> Result<Json<Session>, Problem> {
    match api.access.caller(&headers, now_ms()) {
        // With no token to log in with, the caller needs to hear the real cause.
        Err(problem) if problem.status == StatusCode::FORBIDDEN && !api.access.has_api_token() => Err(problem),
        caller => Ok(session(caller.ok())),
    }
}

/// Logs in: sets a session cookie for the holder of the API token.
#[utoipa::path(
    post, path = "/api/v1/session", security(()), request_body = Login,
    responses((status = OK, description = "The new session", body = Session)),
)]
pub(super) async fn log_in(
    State(api): State<Api>,
    _: NoParams,
    headers: HeaderMap,
    login: Result<Json<Login>, JsonRejection>,
) -> Result<impl IntoResponse, Problem> {
    // The parser's own words could quote the token.
    let detail = r#"send {"token": "..."} as application/json, in at most 16 KiB"#;
    let login = login.map_err(|rejection| problem(rejection.status(), detail))?;
    let value = api.access.log_in(&login.token, now_ms())?;
    let caller = Caller { role: Role::Admin, logged_in: true };
    Ok(([(SET_COOKIE, cookie(&value, SESSION_LIFE, &headers))], session(Some(caller))))
}

/// Logs out: removes the session cookie.
#[utoipa::path(
    delete, path = "/api/v1/session", security(()),
    responses((status = OK, description = "What the caller may still do", body = Session)),
)]
pub(super) async fn log_out(State(api): State<Api>, _: NoParams, headers: HeaderMap) -> impl IntoResponse {
    ([(SET_COOKIE, cookie("", Duration::ZERO, &headers))], session(api.access.anonymous(&headers).ok()))
}

fn session(caller: Option<Caller>) -> Json<Session> {
    let known = |caller: Caller| Session { role: Some(caller.role.name().into()), logged_in: caller.logged_in };
    Json(caller.map(known).unwrap_or_default())
}

/// It names no path, so the browser scopes it to `api/v1` under whatever prefix it sees.
fn cookie(value: &str, life: Duration, headers: &HeaderMap) -> String {
    let says_https = |name: &str| headers.get(name).is_some_and(|value| value.as_bytes().starts_with(b"https"));
    let secure = if says_https(ORIGIN.as_str()) || says_https("x-forwarded-proto") { "; Secure" } else { "" };
    format!("{COOKIE_NAME}={value}; Max-Age={}; HttpOnly; SameSite=Strict{secure}", life.as_secs())
}

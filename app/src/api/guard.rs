//! Holds every request to its route's rule.

use std::net::SocketAddr;

use axum::extract::{ConnectInfo, MatchedPath, Request, State};
use axum::http::header::{HOST, ORIGIN, UPGRADE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use heddle_model::now_ms;

use super::Api;
use super::principal::{Reporter, Role};
use super::problem::problem;
use super::refusals::Reason;
use super::rules::{self, Rule};
use crate::schema::Problem;

pub(super) async fn enforce(
    State(api): State<Api>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    route: MatchedPath,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let peer = peer.ip().to_canonical();
    let rule = rules::of(request.method(), route.as_str())
        .ok_or_else(|| problem(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method; see Allow"))?;
    if rule != Rule::Probe && (!request.method().is_safe() || request.headers().contains_key(UPGRADE)) {
        same_origin(request.headers())?;
    }
    match rule {
        Rule::Open => {}
        Rule::Probe => {
            api.access.admit_probe(request.headers(), peer).map_err(|reason| {
                api.refuse(peer, reason, reason.cause());
                let status = if reason == Reason::NotLocal { StatusCode::FORBIDDEN } else { StatusCode::UNAUTHORIZED };
                problem(status, format!("{}. {}", reason.cause(), reason.remedy()))
            })?;
            request.extensions_mut().insert(Reporter::default());
        }
        Rule::Role(least) | Rule::Unlimited(least) => {
            let principal = api.access.caller(request.headers(), now_ms())?.principal(peer);
            let refusal = if principal.role < least {
                Some(format!("this needs the role {}, and you have {}", least.name(), principal.role.name()))
            } else if rule == Rule::Unlimited(least) && principal.scope.is_limited() {
                Some("this spans all namespaces, and you are limited to some".to_owned())
            } else {
                None
            };
            if let Some(refusal) = refusal {
                if least > Role::Viewer {
                    let action = format!("{} {}", request.method(), request.uri().path());
                    api.audit(&principal, &action, None, Err(&refusal));
                }
                return Err(problem(StatusCode::FORBIDDEN, refusal));
            }
            request.extensions_mut().insert(principal);
        }
    }
    Ok(next.run(request).await)
}

fn same_origin(headers: &HeaderMap) -> Result<(), Problem> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let ours = match (text("sec-fetch-site"), text(ORIGIN.as_str())) {
        (Some(site), _) => matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, host)| Some(host) == text(HOST.as_str())),
        (None, None) => true,
    };
    if ours { Ok(()) } else { Err(problem(StatusCode::FORBIDDEN, "this request came from a page of another site")) }
}

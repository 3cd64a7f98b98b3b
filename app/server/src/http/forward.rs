//! Sends each request to a replica that can answer it.
//!
//! The request goes as it came, with its caller's address, and the other replica admits it anew. So the caller has
//! the same role and the same limits there, and no replica takes another's word for them.

use std::net::SocketAddr;

use axum::body::Body;
use axum::extract::{ConnectInfo, MatchedPath, Request, State};
use axum::http::header::{CONNECTION, TRANSFER_ENCODING};
use axum::http::{HeaderValue, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::Response;
use futures::StreamExt;
use heddle_schema::ReplicaState;
use heddle_schema::words;
use hyper_util::rt::TokioIo;
use tokio::io::DuplexStream;

use super::controls::switchboard;
use super::principal::Principal;
use super::problem::{Problem, problem};
use super::{Api, clusters};
use crate::replica::Replica;
use crate::replica::tunnel::Address;

const STATUS: &str = "/api/v1/status";

/// Marks a request that another replica has passed on, which goes no further.
#[derive(Clone)]
pub(crate) struct Forwarded;

/// The request's `cluster`.
#[derive(Clone)]
pub(crate) struct ChosenCluster(pub Option<String>);

/// Whether a route that needs a role answers from one shard's map.
pub(crate) fn reads_a_shard(route: &str) -> bool {
    !matches!(route, "/metrics" | "/mcp" | "/api/v1/clusters" | "/api/v1/audit")
}

/// Whether the route has a use of its own for `cluster`, besides the choice of a shard.
fn takes_cluster(route: &str) -> bool {
    let below_view = route.strip_prefix("/api/v1/views/{view}").is_some_and(|rest| rest != "/completions");
    below_view
        || route.starts_with("/api/v1/policy")
        || route.starts_with("/api/topology")
        || matches!(route, "/api/v1/diff" | "/api/v1/dependencies")
}

pub(crate) async fn route(
    State(api): State<Api>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    route: MatchedPath,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let (route, may_forward) = (route.as_str(), request.extensions().get::<Forwarded>().is_none());
    // A probe's answer to a call belongs with the replica whose caller is waiting.
    if let Some(replica) = api.replica.as_ref().filter(|_| may_forward && route.starts_with("/api/v1/ingest/calls/"))
        && let Some(id) = switchboard::issuer(request.uri().path()).filter(|id| *id != replica.id)
        && let Some(stream) = replica.dial(&Address::Replica(id), peer).await
    {
        return pass_on(&api, stream, request).await;
    }
    let Some(who) = request.extensions().get::<Principal>().filter(|_| reads_a_shard(route)) else {
        return Ok(next.run(request).await);
    };

    let (cluster, rest) = split_cluster(request.uri())?;
    if let Some(replica) = &api.replica {
        let shard = shard_for(&api, who, replica, cluster.as_deref(), route)?;
        let is_own = shard == replica.shard.name;
        if may_forward
            && (!is_own || replica.state() != ReplicaState::Current)
            && let Some(stream) = replica.dial(&Address::Shard(shard.clone()), peer).await
        {
            return pass_on(&api, stream, request).await;
        }
        if !is_own {
            let cause = if replica.is_connected() { "none is ready" } else { "this replica cannot reach NATS" };
            return Err(unavailable(format!("no replica of the shard {shard} answers: {cause}")));
        }
        if replica.state() == ReplicaState::Starting && route != STATUS {
            return Err(unavailable(format!("this replica has no map yet: {}", replica.cause())));
        }
    }
    if let Some(rest) = rest.filter(|_| !takes_cluster(route)) {
        *request.uri_mut() = rest;
    }
    request.extensions_mut().insert(ChosenCluster(cluster));
    let response = next.run(request).await;
    Ok(match &api.replica {
        Some(replica) => sign(replica, response, route.ends_with("/watch")),
        None => response,
    })
}

/// The cluster, and the URI without it if it was there.
fn split_cluster(uri: &Uri) -> Result<(Option<String>, Option<Uri>), Problem> {
    let pairs = uri.query().unwrap_or_default().split('&');
    let (named, others): (Vec<_>, Vec<_>) = pairs.partition(|pair| pair.starts_with("cluster="));
    let pair = match named[..] {
        [] => return Ok((None, None)),
        [pair] => pair,
        _ => return Err(problem(StatusCode::BAD_REQUEST, "bad parameter: duplicate parameter `cluster`")),
    };
    let cluster = url::form_urlencoded::parse(pair.as_bytes()).next().map(|(_, value)| value.into_owned());
    Ok((cluster.filter(|name| !name.is_empty()), format!("{}?{}", uri.path(), others.join("&")).parse().ok()))
}

fn shard_for(
    api: &Api,
    who: &Principal,
    replica: &Replica,
    cluster: Option<&str>,
    route: &str,
) -> Result<String, Problem> {
    match cluster {
        Some(cluster) => replica.shard_of(cluster).ok_or_else(|| {
            // Until it has listened for a while, it cannot know what the other shards hold.
            if replica.state() == ReplicaState::Starting {
                return unavailable(format!("this replica has no map yet: {}", replica.cause()));
            }
            let known = words::list(clusters::visible(api, who).into_iter().map(|cluster| cluster.name));
            problem(StatusCode::NOT_FOUND, format!("no shard holds the cluster {cluster:?}; the shards hold {known}"))
        }),
        // Behind a load balancer, the answer would be of whichever shard the request happened to reach.
        None if replica.shard.clusters.is_some() && route.starts_with("/api/v1/") && route != STATUS => Err(problem(
            StatusCode::BAD_REQUEST,
            "this app is sharded, so name a cluster with `cluster` or --cluster; /api/v1/clusters lists them",
        )),
        None => Ok(replica.shard.name.clone()),
    }
}

/// Names the replica that answered, and ends a watch that has been stale for long.
fn sign(replica: &Replica, mut response: Response, is_watch: bool) -> Response {
    let headers = response.headers_mut();
    if let Ok(name) = HeaderValue::from_str(replica.name()) {
        headers.insert("heddle-replica", name);
    }
    if replica.state() == ReplicaState::Stale {
        headers.insert("heddle-stale", HeaderValue::from_static("true"));
    }
    if !is_watch || !response.status().is_success() {
        return response;
    }
    response.map(|body| Body::from_stream(body.into_data_stream().take_until(replica.stayed_stale())))
}

async fn pass_on(api: &Api, stream: DuplexStream, mut request: Request) -> Result<Response, Problem> {
    let lost = |_| problem(StatusCode::BAD_GATEWAY, "the replica that took this request was lost before it answered");
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(lost)?;
    tokio::spawn(connection.with_upgrades());
    let caller = hyper::upgrade::on(&mut request);
    let mut response = sender.send_request(request).await.map_err(lost)?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let holder = hyper::upgrade::on(&mut response);
        tokio::spawn(api.shutdown.clone().run_until_cancelled_owned(async move {
            let (caller, holder) = tokio::try_join!(caller, holder).ok()?;
            tokio::io::copy_bidirectional(&mut TokioIo::new(caller), &mut TokioIo::new(holder)).await.ok()
        }));
    } else {
        // These are of the connection between the replicas.
        for name in [CONNECTION, TRANSFER_ENCODING] {
            response.headers_mut().remove(name);
        }
    }
    Ok(response.map(Body::new))
}

fn unavailable(detail: String) -> Problem {
    problem(StatusCode::SERVICE_UNAVAILABLE, detail)
}

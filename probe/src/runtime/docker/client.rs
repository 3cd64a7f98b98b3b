//! The calls made to Docker, each with a deadline.

use std::collections::HashMap;
use std::fmt;
use std::io::ErrorKind;

use bollard::Docker;
use bollard::models::{ContainerInspectResponse, ContainerSummary, EventMessage};
use bollard::query_parameters::{EventsOptions, ListContainersOptions};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use crate::source::{DEADLINE, Fault, no_answer, root_cause};

pub struct Client {
    pub docker: Docker,
    pub description: String,
    image_tags: Mutex<HashMap<String, Vec<String>>>,
    network_drivers: Mutex<HashMap<String, String>>,
}

#[derive(Debug)]
pub enum Error {
    NotFound,
    NoSocket,
    Denied,
    Other(String),
}

impl Client {
    pub async fn connect(host: &str) -> Result<Self, Error> {
        let docker = Docker::connect_with_host(host)?;
        let daemon = call(docker.version()).await?;
        let api = negotiate(daemon.min_api_version.as_deref(), daemon.api_version.as_deref());
        let description = format!("Docker {} at {host}, API {api}", daemon.version.unwrap_or_default());
        // bollard leaves the version out of every path, even after its own negotiation. A newer daemon would
        // then answer in its newest format, which bollard may not know.
        let docker = docker.with_request_modifier(move |mut request| {
            let uri = request.uri();
            if let (Some(scheme), Some(host), Some(path)) = (uri.scheme(), uri.authority(), uri.path_and_query())
                && !path.as_str().starts_with("/v1.")
                && let Ok(versioned) = format!("{scheme}://{host}/v{api}{path}").parse()
            {
                *request.uri_mut() = versioned;
            }
            request
        });
        Ok(Self { docker, description, image_tags: Mutex::default(), network_drivers: Mutex::default() })
    }

    /// The request goes out only when the stream is polled, so it asks for a replay from now.
    pub fn events(&self) -> BoxStream<'static, Result<EventMessage, Error>> {
        let options = EventsOptions {
            since: Some((heddle_model::now_ms() / 1000 - 1).to_string()),
            filters: Some(HashMap::from([("type".into(), vec!["container".into(), "network".into()])])),
            ..EventsOptions::default()
        };
        self.docker.events(Some(options)).map_err(Error::from).boxed()
    }

    pub async fn list(&self) -> Result<Vec<ContainerSummary>, Error> {
        call(self.docker.list_containers(Some(ListContainersOptions { all: true, ..Default::default() }))).await
    }

    pub async fn inspect(&self, id: &str) -> Result<ContainerInspectResponse, Error> {
        call(self.docker.inspect_container(id, None)).await
    }

    pub async fn image_tags(&self, id: &str) -> Result<Vec<String>, Error> {
        cached(&self.image_tags, id, async { Ok(call(self.docker.inspect_image(id)).await?.repo_tags) }).await
    }

    pub async fn network_driver(&self, id: &str) -> Result<String, Error> {
        cached(&self.network_drivers, id, async { Ok(call(self.docker.inspect_network(id, None)).await?.driver) }).await
    }

    pub fn forget(&self) {
        self.image_tags.lock().clear();
        self.network_drivers.lock().clear();
    }
}

/// The version that bollard was made for, or the nearest that the daemon accepts.
fn negotiate(oldest: Option<&str>, newest: Option<&str>) -> String {
    let minor = |version: Option<&str>| version?.strip_prefix("1.")?.parse::<usize>().ok();
    let ours = bollard::API_DEFAULT_VERSION.minor_version;
    format!("1.{}", ours.max(minor(oldest).unwrap_or(0)).min(minor(newest).unwrap_or(usize::MAX)))
}

async fn call<T>(request: impl Future<Output = Result<T, bollard::errors::Error>>) -> Result<T, Error> {
    Ok(tokio::time::timeout(DEADLINE, request).await.map_err(|_| Error::Other(no_answer()))??)
}

/// An image or a network may be deleted while a container still names it.
async fn cached<T: Clone + Default>(
    cache: &Mutex<HashMap<String, T>>,
    id: &str,
    fetch: impl Future<Output = Result<Option<T>, Error>>,
) -> Result<T, Error> {
    if let Some(known) = cache.lock().get(id) {
        return Ok(known.clone());
    }
    let value = match fetch.await {
        Err(Error::NotFound) => T::default(),
        fetched => fetched?.unwrap_or_default(),
    };
    cache.lock().insert(id.to_owned(), value.clone());
    Ok(value)
}

impl From<bollard::errors::Error> for Error {
    fn from(error: bollard::errors::Error) -> Self {
        use bollard::errors::Error::{DockerResponseServerError, JsonDataError, JsonSerdeError, SocketNotFoundError};
        match error {
            DockerResponseServerError { status_code: 404, .. } => Self::NotFound,
            SocketNotFoundError(_) => Self::NoSocket,
            // The decoder's message may quote the reply.
            JsonDataError { .. } | JsonSerdeError { .. } => Self::Other("its reply is malformed".into()),
            error => match root_cause(&error).downcast_ref::<std::io::Error>().map(std::io::Error::kind) {
                Some(ErrorKind::PermissionDenied) => Self::Denied,
                Some(ErrorKind::NotFound) => Self::NoSocket,
                _ => Self::Other(root_cause(&error).to_string()),
            },
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotFound => "it answered 404, so it may not be Docker",
            Self::NoSocket => "the socket does not exist",
            Self::Denied => "permission denied",
            Self::Other(cause) => cause,
        })
    }
}

impl Error {
    pub fn fault(&self, host: &str) -> Fault {
        let remedy = match self {
            Self::Denied => "run the probe as root, or as a member of the group that owns the socket",
            Self::NoSocket => "start Docker, mount its socket into the probe, or correct --docker-host",
            _ => "check that Docker runs and that `docker ps` answers, or correct --docker-host",
        };
        Fault::new(format!("cannot read Docker at {host}: {self}"), remedy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_one_that_the_daemon_accepts() {
        let ours = bollard::API_DEFAULT_VERSION.to_string();
        assert_eq!(negotiate(Some("1.12"), Some("1.41")), "1.41");
        assert_eq!(negotiate(Some("1.44"), Some("1.99")), ours);
        assert_eq!(negotiate(Some("1.98"), Some("1.99")), "1.98");
        assert_eq!(negotiate(None, Some("junk")), ours);
    }
}

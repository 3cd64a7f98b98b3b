//! The commands that ask an app and print its answer.

pub mod controls;
mod events;
mod findings;
pub mod map;
mod names;
mod nodes;
mod progress;
pub mod text;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::anyhow;
use heddle_app::schema::{FindingList, Problem, Status};
use heddle_uplink::AppUrl;
use reqwest::{RequestBuilder, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Failure;
use crate::cli::{ApiToken, AppAddress, ClientArgs, FailOn, Output};

pub async fn doctor(args: ClientArgs, fail_on: FailOn) -> Result<ExitCode, Failure> {
    let client = Client::of(args.app, args.api_token, args.cluster)?;
    let (list, json) = client.json::<FindingList>("api/v1/findings", &[]).await?;
    let (status, _) = client.json::<Status>("api/v1/status", &[]).await?;
    match args.output {
        Output::Json => print_json(&json)?,
        Output::Table => print(&findings::report(&list))?,
    }
    eprint!("{}", findings::blind_spots(&status));
    Ok(ExitCode::from(u8::from(list.findings.iter().any(|finding| fail_on.is_reached_by(finding.severity)))))
}

/// Fails with 1, the only code that Docker allows an unhealthy check.
pub async fn health(app: AppUrl) -> Result<ExitCode, Failure> {
    let client = Client::new(app, None)?;
    match client.send(client.http.get(client.app.route("readyz")), &[]).await {
        Ok(_) => print("ready\n").map(|()| ExitCode::SUCCESS),
        Err(Failure::Failed(error) | Failure::Usage(error) | Failure::CannotAsk(error)) => Err(Failure::Failed(error)),
    }
}

pub fn completions(shell: clap_complete::Shell) -> Result<ExitCode, Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::settings::definition(), "heddle", &mut script);
    print(&String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
}

pub fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    let json = serde_json::to_string_pretty(value).map_err(|error| Failure::Failed(error.into()))?;
    print(&(text::plain_json(&json) + "\n"))
}

fn print(text: &str) -> Result<(), Failure> {
    match std::io::stdout().write_all(text.as_bytes()) {
        // A reader such as `head` may leave early.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::Failed(anyhow!("cannot print: {error}"))),
        _ => Ok(()),
    }
}

struct Client {
    http: reqwest::Client,
    app: AppUrl,
    token: Option<String>,
    cluster: Option<String>,
}

impl Client {
    fn of(app: AppAddress, token: ApiToken, cluster: Option<String>) -> Result<Self, Failure> {
        Ok(Self { cluster, ..Self::new(app.resolve()?, token.read().map_err(Failure::Usage)?)? })
    }

    /// A route of the map, in the chosen cluster.
    fn route(&self, path: &str) -> url::Url {
        let mut url = self.app.route(path);
        if let Some(cluster) = &self.cluster {
            url.query_pairs_mut().append_pair("cluster", cluster);
        }
        url
    }

    fn new(app: AppUrl, token: Option<String>) -> Result<Self, Failure> {
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured((*app.tls().map_err(Failure::Usage)?).clone())
            .connect_timeout(Duration::from_secs(10))
            .read_timeout(Duration::from_secs(180));
        let http = if app.is_local() { builder.no_proxy() } else { builder }.build();
        Ok(Self { http: http.map_err(|error| Failure::CannotAsk(error.into()))?, app, token, cluster: None })
    }

    /// The reply as its type, and as it came, with any fields that a newer app adds.
    async fn json<T: DeserializeOwned>(&self, path: &str, params: &[(&str, String)]) -> Result<(T, Value), Failure> {
        self.reply(self.http.get(self.route(path)), params).await
    }

    async fn reply<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
        params: &[(&str, String)],
    ) -> Result<(T, Value), Failure> {
        let fetch = async { self.send(request, params).await?.bytes().await.map_err(|error| self.unreachable(error)) };
        let body = progress::shown(fetch).await?;
        let parsed = serde_json::from_slice(&body).and_then(|json: Value| Ok((T::deserialize(&json)?, json)));
        parsed.map_err(|error| self.cannot_ask(&format!("its reply is not that of this release of Heddle ({error})")))
    }

    async fn send(&self, request: RequestBuilder, params: &[(&str, String)]) -> Result<Response, Failure> {
        let request = self.token.iter().fold(request.query(params), RequestBuilder::bearer_auth);
        let response = request.send().await.map_err(|error| self.unreachable(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = response.bytes().await.unwrap_or_default();
        Err(match serde_json::from_slice::<Problem>(&body) {
            Ok(problem) if status == StatusCode::BAD_REQUEST => {
                let query = params.iter().find(|(name, _)| *name == "q");
                let place = query.zip(problem.span).map(|((_, query), span)| text::point_at(query, &span));
                Failure::Usage(anyhow!("{}{}", text::plain(&problem.detail), place.unwrap_or_default()))
            }
            Ok(problem) => self.cannot_ask(&problem.detail),
            Err(_) => self.cannot_ask(&format!("it answered {status}; check --app, with its path prefix")),
        })
    }

    fn unreachable(&self, error: reqwest::Error) -> Failure {
        let cause = anyhow::Error::from(error).root_cause().to_string();
        let check = if cause.contains("certificate") { "--app-ca" } else { "that the app is running" };
        self.cannot_ask(&format!("{cause}; check --app and {check}"))
    }

    fn cannot_ask(&self, cause: &str) -> Failure {
        Failure::CannotAsk(anyhow!("cannot ask the app at {}: {}", self.app, text::plain(cause)))
    }
}

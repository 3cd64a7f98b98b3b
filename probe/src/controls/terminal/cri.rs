//! CRI's exec: the runtime gives a URL, which speaks Kubernetes' channel protocol over a WebSocket.

use futures::{SinkExt, StreamExt};
use heddle_model::control::{Answer, Cause, Done, Failure, Request};
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::http::HeaderValue;

use super::{dimensions, show};
use crate::controls::{Line, Outcome, caller_left, say};
use crate::runtime::cri::Client;
use crate::runtime::handle::cri_failure;
use crate::source::{DEADLINE, no_answer};

/// Each message begins with the number of its channel.
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STATUS: u8 = 3;
const RESIZE: u8 = 4;

pub async fn run(runtime: &Client, container: &str, command: Vec<String>, line: &mut Line) -> Outcome {
    let url = runtime.exec(container, command).await.map_err(cri_failure)?;
    let mut request = url.replacen("http", "ws", 1).into_client_request().map_err(unreachable)?;
    request.headers_mut().insert("sec-websocket-protocol", HeaderValue::from_static("v4.channel.k8s.io"));
    let connecting = timeout(DEADLINE, tokio_tungstenite::connect_async_with_config(request, None, true));
    let (socket, _) = connecting.await.map_err(|_| unreachable(no_answer()))?.map_err(unreachable)?;
    let (mut sink, mut stream) = socket.split();
    let Line { incoming, outgoing } = line;
    say(outgoing, Answer::Opened(())).await?;

    let typing = async {
        while let Some(request) = incoming.recv().await {
            let (channel, bytes) = match request {
                Request::Input(bytes) => (STDIN, bytes),
                Request::Resize(size) => {
                    let (columns, rows) = dimensions(size);
                    (RESIZE, json!({ "Width": columns, "Height": rows }).to_string().into_bytes())
                }
                _ => continue,
            };
            // It fails when the process has just ended, which the status is about to tell.
            let _ = sink.send(Message::binary([&[channel], &bytes[..]].concat())).await;
        }
    };
    let showing = async {
        while let Some(Ok(message)) = stream.next().await {
            let Message::Binary(bytes) = message else { continue };
            match bytes.split_first() {
                Some((&STDOUT, output)) => show(outgoing, output).await?,
                Some((&STATUS, status)) if !status.is_empty() => return outcome(status),
                _ => {}
            }
        }
        Err(Cause::Upstream.because("the runtime closed the terminal"))
    };
    tokio::select! {
        () = typing => Err(caller_left()),
        outcome = showing => outcome,
    }
}

fn unreachable(cause: impl std::fmt::Display) -> Failure {
    let remedy = "the probe must be in the host's network namespace";
    Cause::Upstream.because(format!("cannot reach the runtime's streaming server: {cause}; {remedy}"))
}

fn outcome(status: &[u8]) -> Outcome {
    let status: Value = serde_json::from_slice(status).unwrap_or_default();
    let mut causes = status["details"]["causes"].as_array().into_iter().flatten();
    let failed_with = causes.find(|it| it["reason"] == "ExitCode").and_then(|it| it["message"].as_str()?.parse().ok());
    match failed_with.or((status["status"] == "Success").then_some(0)) {
        Some(code) => Ok(Done { text: String::new(), exit_code: Some(code) }),
        None => {
            let message = status["message"].as_str().unwrap_or("an unreadable status");
            Err(Cause::Upstream.because(format!("the runtime answered: {message}")))
        }
    }
}

//! Docker's exec.

use std::time::Duration;

use bollard::Docker;
use bollard::exec::StartExecResults;
use bollard::models::ExecConfig;
use bollard::query_parameters::ResizeExecOptions;
use futures::TryStreamExt;
use heddle_model::control::{Answer, Cause, Done, Request};
use tokio::io::AsyncWriteExt;

use super::{dimensions, show};
use crate::controls::{Line, Outcome, caller_left, say};
use crate::runtime::handle::docker_failure;

pub async fn run(docker: &Docker, container: &str, command: Vec<String>, line: &mut Line) -> Outcome {
    let config = ExecConfig {
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        tty: Some(true),
        // Detaching cannot be turned off, and by default it holds back each Ctrl-P.
        detach_keys: Some("ctrl-^,ctrl-@,ctrl-_,ctrl-@".into()),
        cmd: Some(command),
        ..ExecConfig::default()
    };
    let exec = docker.create_exec(container, config).await.map_err(docker_failure)?.id;
    // Started without `tty`, the output comes framed. bollard would mistake some raw output for frames.
    let StartExecResults::Attached { mut output, mut input } =
        docker.start_exec(&exec, None).await.map_err(docker_failure)?
    else {
        return Err(Cause::Upstream.because("Docker did not attach to the terminal"));
    };
    let Line { incoming, outgoing } = line;
    say(outgoing, Answer::Opened(())).await?;

    // A write or a resize fails when the process has just ended, which the output is about to tell.
    let typing = async {
        while let Some(request) = incoming.recv().await {
            match request {
                Request::Input(bytes) => drop(input.write_all(&bytes).await),
                Request::Resize(size) => {
                    let (columns, rows) = dimensions(size);
                    drop(docker.resize_exec(&exec, ResizeExecOptions { w: columns.into(), h: rows.into() }).await);
                }
                _ => {}
            }
        }
    };
    let showing = async {
        while let Some(chunk) = output.try_next().await.map_err(docker_failure)? {
            show(outgoing, chunk.as_ref()).await?;
        }
        // The output can end a moment before Docker learns how the process did.
        for _ in 0..50 {
            let state = docker.inspect_exec(&exec).await.map_err(docker_failure)?;
            if let Some(code) = state.exit_code.filter(|_| state.running != Some(true)) {
                return Ok(Done { text: String::new(), exit_code: code.try_into().ok() });
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Err(Cause::Upstream.because("Docker closed the terminal"))
    };
    tokio::select! {
        () = typing => Err(caller_left()),
        outcome = showing => outcome,
    }
}

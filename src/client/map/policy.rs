//! Prints NetworkPolicies, or what given ones would block.

use std::path::Path;
use std::process::ExitCode;

use anyhow::anyhow;
use heddle_app::schema::{Policies, PolicyCheck};
use reqwest::Method;

use super::{Client, print, print_json, text};
use crate::Failure;
use crate::cli::Output;

pub async fn make(client: &Client, params: &[(&str, String)], output: Output) -> Result<ExitCode, Failure> {
    let (made, json) = client.json::<Policies>("api/v1/policy", params).await?;
    match output {
        Output::Json => print_json(&json)?,
        Output::Table => print(&text::plain_lines(&made.yaml))?,
    }
    warn(&made.warnings);
    Ok(ExitCode::SUCCESS)
}

pub async fn check(
    client: &Client,
    file: &Path,
    params: &[(&str, String)],
    output: Output,
) -> Result<ExitCode, Failure> {
    let read =
        if file == Path::new("-") { std::io::read_to_string(std::io::stdin()) } else { std::fs::read_to_string(file) };
    let policies = read.map_err(|error| Failure::Usage(anyhow!("cannot read {}: {error}", file.display())))?;
    let request =
        client.request(Method::POST, "api/v1/policy/check").query(params).header("content-type", "application/yaml");
    let (verdict, json) = client.reply::<PolicyCheck>(request.body(policies)).await?;
    let rows = verdict.blocked.iter().map(|it| {
        let port = format!("{}/{}", it.port, it.protocol);
        [
            it.client.clone(),
            it.server.clone(),
            port,
            it.connections.to_string(),
            it.blocked_at.join(", "),
            it.policies.join(", "),
        ]
    });
    match output {
        Output::Json => print_json(&json)?,
        Output::Table if verdict.blocked.is_empty() => {
            print(&format!("All {} observed flows are allowed.\n", verdict.observed))?
        }
        Output::Table => {
            print(&text::table(["CLIENT", "SERVER", "PORT", "CONNECTIONS", "BLOCKED AT", "ISOLATED BY"], rows))?
        }
    }
    warn(&verdict.warnings);
    Ok(ExitCode::from(u8::from(!verdict.blocked.is_empty())))
}

fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| eprintln!("warning: {}", text::plain(warning)));
}

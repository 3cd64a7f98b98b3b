//! Lays flags over the environment over the file.
//!
//! Whatever its origin, a value reaches clap as a flag, so all three are checked by one definition.

mod effective;
mod file;
#[cfg(test)]
mod tests;

use std::any::TypeId;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use clap::builder::{BoolishValueParser, PathBufValueParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Args, CommandFactory, FromArgMatches};

use crate::cli::{Command, GlobalArgs};
use crate::values::path;
pub use effective::{Effective, table};

const PREFIX: &str = "HEDDLE_";
/// The names of the values that are never printed.
const SECRET_VALUES: [&str; 3] = ["TOKEN", "RECEIVER", "HEADER"];
const HELP: &str = "Every flag is also an environment variable (--log-level is HEDDLE_LOG_LEVEL) and a key in the \
                    --config file (log-level). A flag beats the environment, which beats the file.";

pub struct Settings {
    pub command: Command,
    pub log_level: tracing::Level,
    pub warnings: Vec<String>,
    /// Variables and keys that only other commands read.
    pub unused: Vec<String>,
}

/// The strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Layer {
    Flag,
    Environment,
    File,
}

/// One setting, as one layer gives it.
struct Given {
    flag: String,
    layer: Layer,
    /// Its name and place as the user wrote them.
    origin: String,
    /// Empty for a flag, which is among the arguments already.
    values: Vec<String>,
}

pub fn load(mut args: Vec<OsString>, environment: impl Iterator<Item = (OsString, OsString)>) -> Result<Settings> {
    let explain = take_config_command(&mut args);
    let root = definition();
    let matches = root.clone().try_get_matches_from(&args).map_err(mask)?;
    let (name, matches) = matches.subcommand().expect("a command is required");
    let command = root.find_subcommand(name).expect("clap matched it");
    let known: BTreeSet<_> =
        root.get_subcommands().flat_map(|any| any.get_arguments()).filter_map(Arg::get_long).collect();
    let (mut warnings, mut unused) = (Vec::new(), Vec::new());

    let mut given: Vec<_> = (command.get_arguments())
        .filter(|arg| matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine))
        .filter_map(Arg::get_long)
        .map(|flag| Given { flag: flag.into(), layer: Layer::Flag, origin: format!("--{flag}"), values: Vec::new() })
        .collect();
    given.extend(from_environment(environment, &known, &mut warnings)?);
    let named_in_environment =
        || given.iter().find(|one| one.flag == "config").map(|one| path(one.values.concat().into()));
    if let Some(file) = matches.get_one::<PathBuf>("config").cloned().or_else(named_in_environment) {
        given.extend(file::read(&file, &known)?);
    }

    let mut chosen: Vec<(&Arg, Given)> = Vec::new();
    for mut setting in given {
        let Some(arg) = command.get_arguments().find(|arg| arg.get_long() == Some(&setting.flag)) else {
            unused.push(setting.origin);
            continue;
        };
        check(arg, &mut setting)?;
        match chosen.iter().find(|(other, _)| are_rivals(command, arg, other)) {
            Some((_, rival)) if rival.layer == setting.layer => {
                bail!("{} and {} contradict each other; keep one", rival.origin, setting.origin)
            }
            Some((_, rival)) => warnings.push(format!("{} overrides {}", rival.origin, setting.origin)),
            None => chosen.push((arg, setting)),
        }
    }

    let flags =
        chosen.iter().flat_map(|(_, one)| one.values.iter().map(|value| format!("--{}={value}", one.flag).into()));
    // The command is the first argument, as there are no flags before it. Later, a `--` could be in the way.
    args.splice(2..2, flags);
    let matches = root.clone().try_get_matches_from(args).map_err(mask)?;
    let own = matches.subcommand_matches(name).expect("it is the same command");
    let command = if explain {
        warnings.extend(unused.drain(..).map(|origin| format!("{origin} is for commands other than `{name}`")));
        Command::Config { settings: effective::of(command, own, &chosen) }
    } else {
        Command::from_arg_matches(&matches)?
    };
    Ok(Settings { command, log_level: GlobalArgs::from_arg_matches(own)?.log_level, warnings, unused })
}

/// Leaves the command that `heddle config` is asked about, which is then read just as if it were to run.
fn take_config_command(args: &mut Vec<OsString>) -> bool {
    let word = |index: usize| args.get(index).map(|word| word.to_string_lossy());
    match (word(1).as_deref(), word(2).as_deref()) {
        (Some("config"), Some("-h" | "--help")) => return false,
        (Some("config"), Some(command)) if !command.starts_with('-') => drop(args.remove(1)),
        (Some("config"), _) => args[1] = "run".into(),
        _ => return false,
    }
    true
}

pub fn definition() -> clap::Command {
    let adjust = |arg: Arg| match arg.get_action() {
        // `--flag=false` lets a flag undo what a weaker layer turned on.
        ArgAction::SetTrue => (arg.action(ArgAction::Set).value_parser(BoolishValueParser::new()).value_name("BOOL"))
            .num_args(0..=1)
            .require_equals(true)
            .default_value("false")
            .default_missing_value("true")
            .hide_default_value(true)
            .hide_possible_values(true),
        // Or a token that starts with a dash would be echoed as an unknown flag.
        _ if is_secret(&arg) => arg.allow_hyphen_values(true),
        _ if arg.get_value_parser().type_id() == TypeId::of::<PathBuf>() => {
            arg.value_parser(PathBufValueParser::new().map(path))
        }
        _ if !arg.get_possible_values().is_empty() => arg.ignore_case(true),
        _ => arg,
    };
    Command::command().mut_subcommands(|command| GlobalArgs::augment_args(command).mut_args(adjust).after_help(HELP))
}

fn is_secret(arg: &Arg) -> bool {
    arg.get_value_names().is_some_and(|names| names.iter().any(|name| SECRET_VALUES.contains(&name.as_str())))
}

/// Whether two flags give one setting, as a token and its file do.
fn are_rivals(command: &clap::Command, a: &Arg, b: &Arg) -> bool {
    a == b || command.get_arg_conflicts_with(a).contains(&b) || command.get_arg_conflicts_with(b).contains(&a)
}

fn from_environment(
    environment: impl Iterator<Item = (OsString, OsString)>,
    known: &BTreeSet<&str>,
    warnings: &mut Vec<String>,
) -> Result<Vec<Given>> {
    let variable = |flag: &str| format!("{PREFIX}{}", flag.to_ascii_uppercase().replace('-', "_"));
    let sorted: BTreeMap<_, _> =
        environment.map(|(name, value)| (name.to_string_lossy().into_owned(), value)).collect();
    let mut given = Vec::new();
    for (name, value) in sorted {
        let Some(rest) = name.strip_prefix(PREFIX) else { continue };
        let flag = flag_name(rest);
        if !known.contains(flag.as_str()) || variable(&flag) != name {
            // Only a warning: Kubernetes injects such variables for every Service whose name starts with heddle.
            let hint = nearest(&flag, known).map(|flag| format!("; did you mean {}?", variable(flag)));
            warnings.push(format!("{name} is not a setting, and is ignored{}", hint.unwrap_or_default()));
            continue;
        }
        let value = value.into_string().map_err(|_| anyhow!("{name} is not valid UTF-8"))?;
        match value.trim() {
            "" => warnings.push(format!("{name} is empty, and is ignored")),
            value => given.push(Given { flag, layer: Layer::Environment, origin: name, values: vec![value.into()] }),
        }
    }
    Ok(given)
}

fn flag_name(key: &str) -> String {
    key.to_ascii_lowercase().replace('_', "-")
}

fn nearest<'a>(wrong: &str, known: &BTreeSet<&'a str>) -> Option<&'a str> {
    let scored = known.iter().map(|&flag| (strsim::normalized_damerau_levenshtein(wrong, flag), flag));
    scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, flag)| flag)
}

/// Parses each value alone, so that an error can name where it came from.
fn check(arg: &Arg, setting: &mut Given) -> Result<()> {
    let origin = &setting.origin;
    match (arg.get_action(), setting.layer) {
        (_, Layer::Flag) => return Ok(()),
        (ArgAction::Append, Layer::Environment) => {
            let list = setting.values.concat();
            setting.values = list.lines().map(str::trim).filter(|line| !line.is_empty()).map(Into::into).collect();
        }
        (ArgAction::Append, Layer::File) => {}
        _ => ensure!(setting.values.len() == 1, "{origin} takes one value, not a list"),
    }
    let alone = Arg::new("alone").long(setting.flag.clone()).value_parser(arg.get_value_parser().clone());
    let alone = alone.ignore_case(arg.is_ignore_case_set()).value_delimiter(arg.get_value_delimiter());
    let alone = clap::Command::new("heddle").arg(alone.value_names(arg.get_value_names().unwrap_or_default()));
    for value in &setting.values {
        if let Err(error) = alone.clone().try_get_matches_from(["heddle", &format!("--{}={value}", setting.flag)]) {
            let text = mask(error).to_string();
            let cause = text.trim_start_matches("error: ").split("\n\nFor more information").next().unwrap_or_default();
            bail!("{origin}: {cause}");
        }
    }
    Ok(())
}

/// A URL may hold a password or a token.
fn may_hold_a_secret(value: &str) -> bool {
    value.contains('@') || value.contains("token=")
}

/// Keeps secrets out of an error.
fn mask(mut error: clap::Error) -> clap::Error {
    let text = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let (flag, value) = (text(ContextKind::InvalidArg), text(ContextKind::InvalidValue));
    if !value.is_empty()
        && (SECRET_VALUES.iter().any(|name| flag.contains(&format!("<{name}>"))) || may_hold_a_secret(&value))
    {
        error.insert(ContextKind::InvalidValue, ContextValue::String("***".into()));
    }
    error
}

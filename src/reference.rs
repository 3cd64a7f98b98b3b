//! The commands and flags, written out for shells, for `man` and for the manual.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Arg;

use crate::Failure;
use crate::client::print;
use crate::settings::definition;

pub fn completions(shell: clap_complete::Shell) -> Result<ExitCode, Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition(), "heddle", &mut script);
    print(&String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
}

pub fn man_pages(folder: PathBuf) -> Result<ExitCode, Failure> {
    let written = std::fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(definition(), &folder));
    written.with_context(|| format!("cannot write to {}", folder.display())).map_err(Failure::Failed)?;
    Ok(ExitCode::SUCCESS)
}

/// A flag is described once, under the first command that has it.
pub fn markdown() -> Result<ExitCode, Failure> {
    let root = definition();
    let mut commands: Vec<_> = root.get_subcommands().filter(|command| !command.is_hide_set()).collect();
    // It has only the flags of `app` and `probe`, where people look for them.
    commands.sort_by_key(|command| ["app", "probe"].iter().position(|name| *name == command.get_name()).unwrap_or(2));
    let mut page = String::from(
        "# Commands and flags\n\n<!-- Made from src/ by scripts/generate. -->\n\n\
         Every flag is also an environment variable and a key in a file; see [configuration](configuration.md).\n",
    );
    let mut described: Vec<(String, &str)> = Vec::new();
    for command in commands {
        let name = command.get_name();
        let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
        page += &format!("\n## heddle {name}\n\n{about}\n");
        let (mut rows, mut shared) = (String::new(), Vec::<(&str, Vec<String>)>::new());
        for arg in command.get_arguments().filter(|arg| !arg.is_hide_set()) {
            let row = row(arg);
            let Some((flag, (_, first))) = arg.get_long().zip(described.iter().find(|(known, _)| *known == row)) else {
                rows += &row;
                described.push((row, name));
                continue;
            };
            match shared.iter_mut().find(|(command, _)| command == first) {
                Some((_, flags)) => flags.push(format!("`--{flag}`")),
                None => shared.push((first, vec![format!("`--{flag}`")])),
            }
        }
        if !rows.is_empty() {
            page += &format!("\n| Argument | Default | Meaning |\n| --- | --- | --- |\n{rows}");
        }
        for (first, flags) in shared {
            page += &format!("\nAs for [{first}](#heddle-{first}): {}.\n", flags.join(", "));
        }
    }
    print(&page).map(|()| ExitCode::SUCCESS)
}

fn row(arg: &Arg) -> String {
    let is_switch = arg.is_require_equals_set();
    let value =
        arg.get_value_names().and_then(<[_]>::first).map_or(arg.get_id().as_str().to_uppercase(), ToString::to_string);
    let words = [
        arg.get_short().map(|short| format!("-{short},")),
        arg.get_long().map(|long| format!("--{long}")),
        (!is_switch).then_some(value),
    ];
    let spelling = words.into_iter().flatten().collect::<Vec<_>>().join(" ");

    let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    let (help, default) = match (help.split_once(" [default: "), arg.get_default_values()) {
        (Some((help, default)), _) => (help, default.trim_end_matches(']').to_owned()),
        (None, [default]) if !is_switch => (&*help, format!("`{}`", default.display())),
        _ => (&*help, String::new()),
    };
    let choices = arg.get_possible_values().into_iter().filter(|_| !arg.is_hide_possible_values_set());
    let choices: Vec<_> = choices.map(|choice| format!("`{}`", choice.get_name())).collect();
    let meaning = if choices.is_empty() { help.to_owned() } else { format!("{help}: {}", choices.join(", ")) };
    format!("| `{spelling}` | {default} | {} |\n", meaning.replace('|', "\\|"))
}

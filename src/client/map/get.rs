//! Lists the nodes or the edges of a view.

use std::process::ExitCode;

use anyhow::anyhow;
use heddle_model::NodeId;
use heddle_schema::{EdgeList, Summary, View};
use heddle_text::drawing::Drawing;
use heddle_text::{edges, nodes, notes, plain};
use heddle_views::query::quote;

use super::args::{GetArgs, ShapeArgs};
use super::{Client, Format, Params, Printer, given, watch};
use crate::Failure;
use crate::client::kinds::Resource;
use crate::client::names::{self, NameScope};
use crate::client::output::{print, tell};

const ROUTINE: [&str; 2] = ["health-checks", "dns"];

pub async fn show(args: GetArgs) -> Result<ExitCode, Failure> {
    let usage = |advice: String| Failure::Usage(anyhow!(advice));
    let GetArgs { what, mut names, view, sort, mut filter, shaping, when, limit, watch, figures, client } = args;
    let (word, name) = what.split_once('/').map_or((&*what, None), |(word, name)| (word, Some(name)));
    names.extend(name.map(str::to_owned));
    let of_edges = ["edges", "edge"].contains(&&*word.to_lowercase());
    if !of_edges && (view.is_some() || sort.is_some()) {
        return Err(usage("--view and --sort are for `heddle get edges`".into()));
    }
    let resource =
        Resource::parse(if of_edges { view.as_deref().unwrap_or("workloads") } else { word }).map_err(usage)?;
    let named =
        (!names.is_empty()).then(|| format!("name={}", Vec::from_iter(names.iter().map(|it| quote(it))).join(",")));
    filter.terms.extend(resource.term().into_iter().chain(named));

    let (client, printer) = Printer::connect(client)?;
    let is_drawing = matches!(printer.format, Format::Dot | Format::Mermaid);
    if is_drawing && !shaping.all_edges && !filter.query.as_ref().is_some_and(|it| it.contains("purpose")) {
        filter.hide.extend(ROUTINE.map(String::from));
    }
    let scope = NameScope { namespace: filter.namespace.clone(), on: None };
    let mut params = when.params();
    params.extend(shaping.params(&client, resource, &scope, &when.params()).await?);
    params.extend(filter.params(&client, &when.params()).await?);
    params.extend(given([("limit", limit.map(|it| it.to_string())), ("sort", sort)]));
    if watch {
        params.extend(of_edges.then(|| ("match", "edges".into())));
        return watch::follow(&client, resource.view(), &params, &printer).await;
    }
    let (summary, omitted) = if of_edges {
        list_edges(&client, resource, &params, &printer, figures).await?
    } else {
        list_nodes(&client, resource, &names, &params, &printer, figures).await?
    };
    tell(notes::of_view(&summary));
    tell((is_drawing && summary.routine_edges > 0).then(|| "--all-edges draws them.".into()));
    tell(
        (!of_edges && summary.hidden_edges > summary.routine_edges)
            .then(|| format!("Edges of these nodes that are hidden: {}.", summary.hidden_edges)),
    );
    tell((omitted > 0).then(|| format!("{omitted} more are left out; narrow the query or raise --limit.")));
    Ok(ExitCode::SUCCESS)
}

async fn list_edges(
    client: &Client,
    of: Resource,
    params: &Params,
    printer: &Printer,
    figures: bool,
) -> Result<(Summary, usize), Failure> {
    let (list, json) = client.json::<EdgeList>(&format!("api/v1/views/{}/edges", of.view()), params).await?;
    refuse_unknown(&list.summary)?;
    match printer.is_table() {
        true if list.edges.is_empty() => eprintln!("No edges found."),
        true => print(&edges::table(&list, printer.layout))?,
        false => printer.draw(&Drawing::of_edges(&list).with_figures(figures), &json)?,
    }
    Ok((list.summary, list.omitted))
}

async fn list_nodes(
    client: &Client,
    of: Resource,
    names: &[String],
    params: &Params,
    printer: &Printer,
    figures: bool,
) -> Result<(Summary, usize), Failure> {
    let (view, json) = client.json::<View>(&format!("api/v1/views/{}", of.view()), params).await?;
    refuse_unknown(&view.summary)?;
    let own = || view.nodes.iter().filter(|node| node.id.0.kind() == of.kind);
    match printer.format {
        Format::Name => {
            print(&String::from_iter(own().map(|node| format!("{}/{}\n", of.kind.as_str(), plain(&node.name)))))?
        }
        _ if !printer.is_table() => printer.draw(&Drawing::of(&view).with_figures(figures), &json)?,
        _ if view.nodes.is_empty() => {
            tell(names.is_empty().then(|| format!("No {} found, of {} in all.", of.view(), view.summary.total)))
        }
        // A script reads one row for each node.
        _ if printer.layout.no_headings => print(&nodes::table(&view, printer.layout))?,
        _ => print(&(nodes::table(&view, printer.layout) + &edges::crossing(&view, printer.layout)))?,
    }
    let is_whole = view.omitted == 0 && view.summary.folded == 0;
    if let Some(name) = names.iter().find(|name| is_whole && own().all(|node| !node.name.eq_ignore_ascii_case(name))) {
        tell(notes::doubts(&view.summary));
        return Err(Failure::Failed(anyhow!("no {} is named {name:?}", of.word())));
    }
    Ok((view.summary, view.omitted))
}

fn refuse_unknown(summary: &Summary) -> Result<(), Failure> {
    let Some(unknown) = &summary.unknown else { return Ok(()) };
    tell(notes::of_gaps(&summary.gaps));
    Err(Failure::Usage(anyhow!(plain(unknown))))
}

impl ShapeArgs {
    async fn params(self, client: &Client, of: Resource, scope: &NameScope, when: &Params) -> Result<Params, Failure> {
        let mut params = given([
            ("direction", self.direction),
            ("group", self.group),
            ("unfold", Some(self.unfold.join(","))),
            ("problems", self.problems.then(|| "true".into())),
        ]);
        for (parameter, node) in [("focus", self.focus), ("path_to", self.path_to)] {
            let Some(mut node) = node else { continue };
            if !node.contains('/') && node.parse::<NodeId>().is_err() {
                node = format!("{}/{node}", of.kind.as_str());
            }
            params.push((parameter, names::resolve(client, &node, scope, when).await?.to_string()));
        }
        Ok(params)
    }
}

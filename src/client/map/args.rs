//! The commands that read the map.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};

use super::selector;
use crate::cli::{ClientArgs, Source};
use crate::client::kinds::Resource;
use crate::client::names::NameScope;
use crate::values::time;

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
pub enum Command {
    /// List the nodes or the edges of a view
    Get(GetArgs),
    /// Show all that is known of one node, or of its edges with another
    Describe {
        /// An ID, a name, KIND/NAME such as pod/db-0, or a kind that a name follows
        node: String,
        /// The name, after a kind
        name: Option<String>,
        /// Show its calls to this peer, with their operations; a name or an ID
        #[arg(long, value_name = "PEER")]
        to: Option<String>,
        /// Show its calls from this peer, with their operations
        #[arg(long, value_name = "PEER", conflicts_with = "to")]
        from: Option<String>,
        #[command(flatten)]
        scope: NameScope,
        #[command(flatten)]
        when: When,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Show the shortest paths between two nodes of one kind; exits with 1 if there is none
    Path {
        /// An ID, a name or KIND/NAME
        a: String,
        /// The other node
        b: String,
        #[command(flatten)]
        scope: NameScope,
        #[command(flatten)]
        when: When,
        #[command(flatten)]
        client: GraphClient,
    },
    /// Say what is broken and why: each incident's cause, its symptoms, and what changed just before
    ///
    /// Exits with 1 if there is an incident, and with 3 if there is none but the app cannot tell.
    Why {
        /// Only the incidents that concern this node: an ID, a name or KIND/NAME
        node: Option<String>,
        #[command(flatten)]
        scope: NameScope,
        #[command(flatten)]
        when: When,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Show what would be lost, and what only weakened, if a host, a workload, a pod or a container went
    Impact {
        /// An ID, a name or KIND/NAME
        node: String,
        #[command(flatten)]
        scope: NameScope,
        #[command(flatten)]
        when: When,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Show what was added, removed and changed between two moments
    Diff {
        /// The view to compare
        #[arg(value_parser = Resource::parse, default_value = "workloads")]
        view: Resource,
        /// The earlier moment: an age, a time of day, a date, or Unix time [default: 1h, or the oldest moment held]
        #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
        from: Option<String>,
        /// The later moment [default: now]
        #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
        to: Option<String>,
        #[command(flatten)]
        filter: Filter,
        /// List each pod that a rollout replaced, and what comes and goes with a CronJob's runs
        #[arg(long)]
        expand: bool,
        /// Exit with 1 if anything differs, and with 3 if nothing does but a probe was silent
        #[arg(long)]
        exit_code: bool,
        #[command(flatten)]
        client: GraphClient,
    },
    /// Print NetworkPolicies that allow a namespace's observed traffic and no more, or check given ones
    Policy {
        /// List the observed flows that the policies in FILE would block, and exit with 1 if there are any
        #[arg(value_name = "check", value_parser = ["check"], requires = "file", hide_possible_values = true)]
        check: Option<String>,
        /// YAML or JSON; `-` is standard input
        file: Option<PathBuf>,
        /// The namespace; in a check, that of the policies that name none
        #[arg(long, short, value_name = "NAME")]
        namespace: Option<String>,
        /// How far back to look [default: 24h]
        #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
        since: Option<String>,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Print what a namespace calls and is called by, as a file to commit, or check recent traffic against one
    ///
    /// A check exits with 1 for a dependency that the file lacks, and with 3 if it found none but could have missed one.
    #[command(visible_alias = "deps")]
    Dependencies {
        /// List the dependencies that FILE lacks
        #[arg(value_name = "check", value_parser = ["check"], requires = "file", hide_possible_values = true)]
        check: Option<String>,
        /// As this command wrote it; `-` is standard input
        file: Option<PathBuf>,
        /// The namespace; in a check, that of a file that names none
        #[arg(long, short, value_name = "NAME")]
        namespace: Option<String>,
        /// How far back to look [default: 24h]
        #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
        since: Option<String>,
        #[command(flatten)]
        client: ClientArgs,
    },
}

#[derive(Args)]
pub struct GetArgs {
    /// `edges`, or a view: processes, containers, images, pods, workloads, services, namespaces or hosts. kubectl's words
    /// work too
    pub what: String,
    /// Keep the nodes of these names
    pub names: Vec<String>,
    /// The view whose edges to list [default: workloads]
    #[arg(long, value_name = "VIEW")]
    pub view: Option<String>,
    /// Order edges by a field of the query language, as in port, or from the greatest down, as in -bytes
    #[arg(long, visible_alias = "sort-by", value_name = "FIELD", allow_hyphen_values = true)]
    pub sort: Option<String>,
    #[command(flatten)]
    pub filter: Filter,
    #[command(flatten)]
    pub shaping: ShapeArgs,
    #[command(flatten)]
    pub when: When,
    /// The most nodes or edges to list [default: the app's limit]
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// After the list, print each change as it happens
    #[arg(long, short, conflicts_with_all = ["at", "since"])]
    pub watch: bool,
    /// Put rates, errors and response times in a drawing, which then differs each time
    #[arg(long)]
    pub figures: bool,
    #[command(flatten)]
    pub client: GraphClient,
}

#[derive(Args)]
pub struct ShapeArgs {
    /// Keep this node and what --direction reaches from it
    #[arg(long, value_name = "NODE")]
    pub focus: Option<String>,
    /// What to keep around --focus [default: neighbours]
    #[arg(long, value_name = "WHICH", value_parser = ["neighbours", "dependencies", "dependents"], requires = "focus")]
    pub direction: Option<String>,
    /// Keep the shortest paths between --focus and this node
    #[arg(long, value_name = "NODE", requires = "focus", conflicts_with = "direction")]
    pub path_to: Option<String>,
    /// Keep what is failing, stale or has a warning, and the ends of failing edges
    #[arg(long)]
    pub problems: bool,
    /// Fold nodes by namespace, workload, host, zone, cluster, project, program or label:KEY, or if there are many, auto
    #[arg(long, value_name = "BY")]
    pub group: Option<String>,
    /// The IDs of groups to leave unfolded, or all
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub unfold: Vec<String>,
    /// Draw health checks and DNS too
    #[arg(long)]
    pub all_edges: bool,
}

#[derive(Args)]
pub struct Filter {
    /// Keep what matches, such as 'ns:shop -name:db cpu>50%' or 'to:postgres errors>1%'
    #[arg(long, short, allow_hyphen_values = true)]
    pub query: Option<String>,
    /// Keep the nodes of this namespace
    #[arg(long, short, value_name = "NAME", value_delimiter = ',')]
    pub namespace: Vec<String>,
    /// Every namespace, as is the default
    #[arg(long, short = 'A', conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Keep the nodes with these labels, as in app=web,tier!=db
    #[arg(long, short = 'l', value_name = "LABELS", value_parser = selector::terms)]
    pub selector: Option<String>,
    /// Keep what lies inside this node, such as host/node1
    #[arg(long, value_name = "NODE")]
    pub within: Option<String>,
    /// Leave out some nodes, or edges on which nothing fails
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    #[arg(value_parser = ["system", "stopped", "unconnected", "health-checks", "dns"])]
    pub hide: Vec<String>,
    /// More terms of the query, from the kind and the names that were given.
    #[arg(skip)]
    pub terms: Vec<String>,
}

#[derive(Args)]
pub struct When {
    /// A past moment: an age such as 10m, a time of day, a date, or Unix time
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    pub at: Option<String>,
    /// Include all that was on the map from this time on
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    pub since: Option<String>,
}

#[derive(Args)]
pub struct GraphClient {
    #[command(flatten)]
    pub source: Source,
    /// Text for people, the API's reply, rows for a spreadsheet, or a drawing for Graphviz or Mermaid
    #[arg(long, short, value_name = "FORMAT", default_value = "table")]
    pub output: Format,
    /// Leave out the headings of a table or CSV, and the edges under a table of nodes
    #[arg(long)]
    pub no_headers: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Wide,
    Name,
    Json,
    Yaml,
    Csv,
    Dot,
    Mermaid,
}

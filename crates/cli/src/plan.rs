//! `zgrid plan`

use grid_introspect::meta::json::{Value, json};
use grid_introspect::meta::text;
use grid_introspect::rechunk::{ChunkSpec, Plan};
use grid_introspect::{ArrayMetadata, ChunkGrid, ChunkLayout, DataType, Rechunk, Region};

use crate::failure::{Failure, Outcome};
use crate::output;
use crate::rechunk_args::JobArgs;
use crate::shape_args::SPEC_HELP;
use crate::table::Table;

const EXAMPLES: &str = "\
Examples:
  zgrid plan maps.zarr --chunks time=-1,lat=16,lon=32 --max-mem 2GB
  zgrid plan maps.zarr s3://bucket/series.zarr --chunks auto
  zgrid plan --shape 720,721,1440 --from 1,-1,-1 --chunks -1,16,32";

/// Rows in the table of larger limits.
const MAX_ROWS: usize = 5;

/// Show what a rechunk would do and take, and write nothing
#[derive(Debug, clap::Args)]
#[command(override_usage = "zgrid plan [OPTIONS] [SRC]... [DST]", after_help = format!("{EXAMPLES}\n\n{SPEC_HELP}"))]
pub(crate) struct Args {
    /// The sources, as for `rechunk`; and then where the copy would go, as a remote store takes more memory
    /// [default: a local folder]
    #[arg(value_name = "SRC... DST", required_unless_present = "shape")]
    locations: Vec<String>,

    #[command(flatten)]
    job: JobArgs,

    /// Instead of SRC, an array of this shape: uncompressed, on one thread
    #[arg(
        long,
        value_name = "SHAPE",
        conflicts_with_all = ["locations", "append"],
        requires = "from",
        help_heading = "Without a store"
    )]
    #[arg(value_parser = parse_shape)]
    shape: Option<Region>,

    /// That array's data type
    #[arg(
        long,
        value_name = "TYPE",
        default_value = "float32",
        requires = "shape",
        help_heading = "Without a store"
    )]
    dtype: DataType,

    /// That array's chunks
    #[arg(
        long,
        value_name = "SPEC",
        requires = "shape",
        allow_hyphen_values = true,
        help_heading = "Without a store"
    )]
    from: Option<ChunkSpec>,

    /// Accepted so that a `rechunk` command can be planned as it is
    #[arg(long, alias = "resume", hide = true)]
    overwrite: bool,

    /// The same
    #[arg(long, hide = true)]
    update: bool,
}

fn parse_shape(text: &str) -> Result<Region, &'static str> {
    let lengths = text
        .trim_matches(['(', ')', '[', ']', ' '])
        .split([',', 'x'])
        .map(str::trim)
        .filter(|n| !n.is_empty());
    lengths
        .map(|length| {
            length
                .parse()
                .map(|length| 0..length)
                .map_err(|_| "write lengths with commas, such as 720,721,1440")
        })
        .collect()
}

pub(crate) fn run(args: Args) -> Outcome {
    let plan = match args.locations.split_last() {
        None => from_shape(&args)?,
        // Nothing is written, so a last word that is a file is simply one more source.
        Some((last, sources)) if sources.is_empty() || args.job.names_file(last, sources.len() > 1)? => {
            Rechunk::plan(&args.job.source(&args.locations)?, args.job.options()?)?
        }
        Some((target, sources)) => {
            let (source, target) = (args.job.source(sources)?, args.job.target(target)?);
            Rechunk::new(&source, &target, args.job.options()?)?.job().plan().clone()
        }
    };
    output::warn(plan.warnings());
    output::warn(
        args.update.then_some("this is the plan of a whole rechunk, which is the most that --update does"),
    );
    let read_once = plan.read_once_bytes();
    let larger = larger_limits(&plan, read_once)?;
    if args.job.json {
        let mut object = plan.to_json();
        let figures = |plan: &Plan| {
            let mut object = plan.to_json();
            object
                .as_object_mut()
                .into_iter()
                .for_each(|members| members.retain(|_, value| !value.is_array()));
            object
        };
        object["read_once_bytes"] = json!(read_once);
        object["with_more_memory"] = larger.iter().map(figures).collect::<Value>();
        return output::print_json(&object);
    }
    output::print(overview(&plan))?;
    if plan.arrays().len() > 1 {
        output::print(format_args!("\n{}", arrays(&plan)))?;
    }
    if let Some(table) = access(&plan) {
        output::print(format_args!("\n{table}"))?;
    }
    if larger.is_empty() {
        return Ok(());
    }
    let mut table = Table::with_numbers([0, 2, 3]);
    table.row(["--max-mem", "strategy", "reads", "scratch"]);
    for plan in &larger {
        table.row([
            text::bytes_up(plan.max_mem()),
            plan.strategy().to_string(),
            text::count(plan.source_reads()),
            scratch(plan),
        ]);
    }
    output::print(format_args!("\nWith more memory:\n{table}"))
}

fn from_shape(args: &Args) -> Outcome<Plan> {
    let shape = args.shape.clone().unwrap_or_default().shape();
    let item_size = args
        .dtype
        .size()
        .ok_or_else(|| Failure::usage("--dtype must have a fixed size; plan strings from their store"))?;
    let array = |layout: ChunkLayout| ArrayMetadata::new(layout, args.dtype.clone());
    let unchunked = array(ChunkGrid::regular(&shape, &vec![1; shape.len()])?.into())?;
    let source = array(ChunkSpec::layout_for(&unchunked, &Region::whole(&shape), args.from.as_ref(), None)?)?;
    let (selection, chunks, shards) = args.job.shape.for_bare_array()?;
    let selected = selection.resolve(&source)?.as_region();
    let region = selected
        .ok_or_else(|| Failure::usage("a rechunk copies one box; select ranges without steps or lists"))?;
    let target = ChunkSpec::layout_for(&source, &region, chunks, shards)?;
    let max_scratch = args.job.max_scratch.unwrap_or(u64::MAX);
    Ok(Plan::for_layouts(source.layout(), &region, &target, item_size as u64, args.job.max_mem, max_scratch)?)
}

/// The plans that doubling the limit leads to, where they differ, and the one that reads each chunk once.
fn larger_limits(plan: &Plan, read_once: u64) -> Outcome<Vec<Plan>> {
    if read_once <= plan.max_mem() {
        return Ok(Vec::new());
    }
    let doubled = std::iter::successors(plan.max_mem().checked_mul(2), |limit| limit.checked_mul(2));
    let mut plans = vec![plan.clone()];
    for limit in doubled.take_while(|&limit| limit < read_once).chain([read_once]) {
        plans.push(plan.with_max_mem(limit)?);
    }
    plans.dedup_by_key(|plan| (plan.strategy(), plan.source_reads(), plan.scratch_bytes()));
    let step = (plans.len() - 1).div_ceil(MAX_ROWS).max(1);
    let mut shown: Vec<_> = plans.into_iter().skip(1).rev().step_by(step).collect();
    shown.reverse();
    Ok(shown)
}

fn overview(plan: &Plan) -> Table {
    let mut table = Table::with_numbers([]);
    table.field("strategy", format_args!("{}: {}", plan.strategy(), plan.reason()));
    if let Some(appended) = plan.appended() {
        table.field("append", appended);
    }
    if let Some((source, target)) = plan.layouts() {
        table.field(
            "array",
            format_args!("{}, {}", text::shape(target.shape()), text::bytes(plan.total_bytes())),
        );
        table.field("from", layout(source)).field("to", layout(target));
    } else {
        table.field("arrays", format_args!("{}, {}", plan.arrays().len(), text::bytes(plan.total_bytes())));
    }
    let (reads, least) = (plan.source_reads(), plan.least_reads());
    let against = match reads == least {
        true => "the least possible".to_owned(),
        false => {
            format!("{:.2} times the least possible, {}", reads as f64 / least as f64, text::count(least))
        }
    };
    let threads = text::plural(plan.threads() as u64, "thread");
    table.field("reads", format_args!("{} ({against})", text::count(reads)));
    table.field("writes", text::count(plan.target_writes()));
    table.field(
        "memory",
        format_args!("{} of {}, on {threads}", text::bytes(plan.peak_bytes()), text::bytes(plan.max_mem())),
    );
    table.field("scratch", scratch(plan)).field("stages", plan.stages());
    table
}

/// What reading one map and one time series costs, in chunks and in decoded bytes.
fn access(plan: &Plan) -> Option<Table> {
    let figures = plan.to_json();
    let (access, mut table) = (&figures["access"], Table::with_numbers([]));
    let cost = |cost: &Value| {
        let [chunks, bytes] = ["chunks", "bytes"].map(|key| cost[key].as_f64().unwrap_or(0.0) as u128);
        format!("{}, {}", text::plural(chunks, "chunk"), text::bytes(bytes))
    };
    let title = match access["path"].as_str()? {
        "" => "to read".to_owned(),
        path => format!("to read of {}", text::escape(path)),
    };
    table.row([title, "before".into(), "after".into()]);
    for (name, key) in [("one map", "map"), ("one time series", "series")] {
        table.row([name.to_owned(), cost(&access[key]["before"]), cost(&access[key]["after"])]);
    }
    Some(table)
}

fn arrays(plan: &Plan) -> Table {
    let mut table = Table::with_numbers([4, 5, 6, 7]);
    table.row(["array", "from", "to", "strategy", "reads", "writes", "memory", "scratch"]);
    for (path, plan) in plan.arrays() {
        let (from, to) =
            plan.layouts().map(|(source, target)| (layout(source), layout(target))).unwrap_or_default();
        let counts = [plan.source_reads(), plan.target_writes()].map(text::count);
        let named = [text::escape(path).into_owned(), from, to, plan.strategy().to_string()];
        table.row(named.into_iter().chain(counts).chain([text::bytes(plan.peak_bytes()), scratch(&plan)]));
    }
    table
}

fn scratch(plan: &Plan) -> String {
    if plan.scratch_bytes() == 0 { "none".into() } else { text::bytes(plan.scratch_bytes()) }
}

fn layout(layout: &ChunkLayout) -> String {
    let grid = |grid: &ChunkGrid| match grid.chunk_shape() {
        Some(shape) => text::shape(&shape),
        None => format!("rectilinear up to {}", text::shape(&grid.max_chunk_shape())),
    };
    match layout.is_sharded() {
        true => format!("{} in shards of {}", grid(layout.read_grid()), grid(layout.write_grid())),
        false => grid(layout.read_grid()),
    }
}

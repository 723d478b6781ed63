//! `pelton mapreduce`, with the flags of Hadoop Streaming.

use std::ffi::OsString;

use clap::{Args, Command};
use pelton::daemon::{Counters, StreamingJob};

use crate::failure::{Failure, Result};
use crate::interrupt;
use crate::job::{JobFlags, parse_setting, wrong_usage};
use crate::output::note;

/// Hadoop's flags that need its Java classes or its cluster.
const REFUSED: [&str; 9] = [
    "additionalconfspec",
    "conf",
    "dfs",
    "fs",
    "inputreader",
    "jt",
    "libjars",
    "mapdebug",
    "reducedebug",
];

#[derive(Args)]
#[command(
    after_help = "As in Hadoop, its own flags also take one dash: -input in -output out -mapper cat"
)]
pub struct Arguments {
    /// Files, folders or patterns, which may be compressed. Can be repeated
    #[arg(long, value_name = "PATH", required = true, num_args = 1..)]
    input: Vec<String>,
    /// A folder that does not exist yet
    #[arg(long, value_name = "PATH")]
    output: String,
    /// A command, which runs without a shell
    #[arg(long, value_name = "COMMAND")]
    mapper: Option<String>,
    /// A command, NONE or aggregate [default: the sorted pairs themselves]
    #[arg(long, value_name = "COMMAND")]
    reducer: Option<String>,
    /// A command that reduces each mapper's output before it is shuffled
    #[arg(long, value_name = "COMMAND")]
    combiner: Option<String>,
    /// With 0, the mappers write the output [default: 1]
    #[arg(long = "numReduceTasks", value_name = "N")]
    reducers: Option<usize>,
    /// Files for the commands' working folder
    #[arg(long, value_name = "PATH", num_args = 1..)]
    file: Vec<String>,
    /// The same, as a list with commas
    #[arg(long, alias = "cacheFile", value_name = "PATH[#NAME]", value_delimiter = ',')]
    files: Vec<String>,
    /// Archives to unpack there, each into a folder of its name
    #[arg(long, alias = "cacheArchive", value_name = "PATH[#NAME]", value_delimiter = ',')]
    archives: Vec<String>,
    /// A variable for the commands
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    cmdenv: Vec<(String, String)>,
    /// One of Hadoop's settings
    #[arg(short = 'D', long = "jobconf", value_name = "KEY=VALUE", value_parser = parse_setting)]
    settings: Vec<(String, String)>,
    /// HashPartitioner or KeyFieldBasedPartitioner
    #[arg(long, value_name = "CLASS")]
    partitioner: Option<String>,
    /// TextInputFormat or KeyValueTextInputFormat
    #[arg(long, value_name = "CLASS")]
    inputformat: Option<String>,
    #[arg(long, hide = true)]
    outputformat: Option<String>,
    #[arg(long, hide = true)]
    io: Option<String>,
    /// Write no file for a task without output
    #[arg(long = "lazyOutput")]
    lazy_output: bool,
    /// Print the settings first
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    job: JobFlags,
}

/// Gives Hadoop's flags a second dash, and drops what `hadoop` or `mapred` takes before them.
pub fn respell(mut line: Vec<OsString>) -> Result<Vec<OsString>> {
    if line.get(1).is_none_or(|command| command != "mapreduce") {
        return Ok(line);
    }
    let launcher = match line.get(2).and_then(|word| word.to_str()) {
        Some("jar") => 2,
        Some(word) => usize::from(word == "streaming" || word.ends_with(".jar")),
        None => 0,
    };
    line.drain(2..line.len().min(2 + launcher));
    let flags = Arguments::augment_args(Command::new(""));
    let names = flags.get_arguments().flat_map(|flag| {
        [Vec::from_iter(flag.get_long()), flag.get_all_aliases().unwrap_or_default()].concat()
    });
    let names = Vec::from_iter(names.chain(["help"]));
    for word in &mut line {
        let Some(name) = word.to_str().and_then(|word| word.strip_prefix('-')) else { continue };
        if REFUSED.contains(&name) {
            return Err(Failure::Usage(format!(
                "-{name} needs Hadoop itself, and is not supported"
            )));
        } else if names.contains(&name) {
            *word = format!("--{name}").into();
        }
    }
    Ok(line)
}

pub fn run(arguments: Arguments) -> Result<()> {
    let mut settings = arguments.settings;
    let flags = [
        ("mapreduce.job.reduces", arguments.reducers.map(|count| count.to_string())),
        ("mapred.partitioner.class", arguments.partitioner),
        ("mapred.input.format.class", arguments.inputformat),
        ("mapred.output.format.class", arguments.outputformat),
        ("stream.map.input", arguments.io),
    ];
    settings.extend(flags.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
    for (key, value) in settings.iter().filter(|_| arguments.verbose) {
        note(format_args!("{key}={value}"));
    }
    let job = StreamingJob {
        inputs: arguments.input,
        output: arguments.output,
        mapper: arguments.mapper,
        combiner: arguments.combiner,
        reducer: arguments.reducer,
        files: [arguments.file, arguments.files].concat(),
        archives: arguments.archives,
        environment: arguments.cmdenv,
        settings,
        lazy_output: arguments.lazy_output,
    };
    let session = arguments.job.session()?;
    report(&interrupt::run(&session, async { job.run(&session).await.map_err(wrong_usage) })?);
    Ok(())
}

fn report(Counters { counts, statuses }: &Counters) {
    for (task, status) in statuses {
        note(format_args!("Status of {task}: {status}"));
    }
    let mut latest = None;
    for ((group, name), count) in counts {
        if latest.replace(group) != Some(group) {
            note(group);
        }
        note(format_args!("    {name}={count}"));
    }
}

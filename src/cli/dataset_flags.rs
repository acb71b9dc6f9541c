//! The flags of a run on a data set, without a config.

use crate::config::AdhocDataset;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "A data set, without a config file")]
pub struct DatasetFlags {
    /// Score --eval on each row of this table: it reads the input on stdin, and prints its answer
    #[arg(long, value_name = "FILE", conflicts_with_all = ["minimize", "maximize", "results", "timeout_score"])]
    dataset: Option<String>,
    /// The key or dotted path under which the file has its rows
    #[arg(long, value_name = "KEY", requires = "dataset")]
    rows: Option<String>,
    /// The names of the columns, for a CSV file that has no header
    #[arg(long, value_name = "NAME,NAME", value_delimiter = ',', requires = "dataset")]
    header: Vec<String>,
    /// The column that --eval is given; several come as one JSON object [default: input]
    #[arg(long, value_name = "NAME,NAME", value_delimiter = ',', requires = "dataset")]
    input: Vec<String>,
    /// The column with the right answers [default: expected]
    #[arg(long, value_name = "NAME", requires = "dataset")]
    expected: Option<String>,
    /// Cut the right answer out of that column
    #[arg(long, value_name = "REGEX", requires = "dataset")]
    expected_pattern: Option<String>,
    /// Cut the answer out of what --eval prints
    #[arg(long, value_name = "REGEX", requires = "dataset")]
    output_pattern: Option<String>,
    /// A grader's name, command line or JSON object [default: normalized]
    #[arg(long, value_name = "GRADER", requires = "dataset")]
    grader: Option<String>,
    /// Use a seeded sample of this many rows
    #[arg(long, value_name = "N", requires = "dataset")]
    sample: Option<usize>,
}

impl From<DatasetFlags> for AdhocDataset {
    fn from(flags: DatasetFlags) -> Self {
        Self {
            dataset: flags.dataset,
            rows: flags.rows,
            header: flags.header,
            input: flags.input,
            expected: flags.expected,
            expected_pattern: flags.expected_pattern,
            output_pattern: flags.output_pattern,
            grader: flags.grader,
            sample: flags.sample,
        }
    }
}

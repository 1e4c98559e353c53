//! The options that build the levels of images.

use grid_introspect::rechunk::{Downsample, Factors, Levels, Options};

#[derive(Debug, clap::Args)]
pub(crate) struct LevelArgs {
    /// Build a pyramid of N levels, counting level 0; `auto` goes on until one fits a chunk
    #[arg(long, value_name = "N|auto", allow_negative_numbers = true, help_heading = "Images")]
    pub(crate) levels: Option<Levels>,

    /// How levels are computed: mean, mode, nearest, max or min [default: mean, and mode for labels]
    #[arg(long, value_name = "METHOD", requires = "levels", help_heading = "Images")]
    downsample: Option<Downsample>,

    /// By how much each level shrinks, such as z=1,y=2,x=2 [default: the finest axes of space by 2]
    #[arg(long, value_name = "FACTORS", requires = "levels", help_heading = "Images")]
    factors: Option<Factors>,
}

impl LevelArgs {
    pub(crate) fn apply(&self, mut options: Options) -> Options {
        options = self.levels.into_iter().fold(options, Options::levels);
        options = self.downsample.into_iter().fold(options, Options::downsample);
        self.factors.clone().into_iter().fold(options, Options::factors)
    }
}

//! `skidway completion`.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  skidway completion bash > ~/.local/share/bash-completion/completions/skidway
  skidway completion zsh > \"${fpath[1]}/_skidway\"
  skidway completion fish > ~/.config/fish/completions/skidway.fish")]
pub struct Args {
    /// The shell to print a script for
    shell: Shell,
}

pub fn run(args: Args) -> Result<()> {
    // The generator panics if a write fails, as it would into a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "skidway", &mut script);
    crate::output::print(&String::from_utf8(script)?)
}

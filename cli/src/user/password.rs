//! Gets a new password without putting it on the command line, where other users of the machine could read it.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, ensure};

/// Asks twice at a terminal, and otherwise reads the first line of standard input.
pub fn read(user: &str) -> Result<String> {
    let password = match io::stdin().is_terminal() {
        false => line()?,
        true => {
            let first = ask(&format!("Password for {user}: "))?;
            ensure!(ask("Once more: ")? == first, "the two passwords differ, and nothing was changed");
            first
        }
    };
    ensure!(!password.is_empty(), "the password is empty; type it at a terminal, or give it on standard input");
    Ok(password)
}

fn line() -> Result<String> {
    let line = io::stdin().lines().next().transpose().context("cannot read the password")?;
    Ok(line.unwrap_or_default())
}

fn ask(prompt: &str) -> Result<String> {
    let terminal = console::Term::stderr();
    ensure!(terminal.is_term(), "cannot ask for a password while standard error is redirected; pipe the password in");
    write!(io::stderr(), "{prompt}")?;
    terminal.read_secure_line().context("cannot read the password")
}

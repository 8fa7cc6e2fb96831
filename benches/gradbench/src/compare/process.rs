//! A child process that speaks in lines of JSON.

use std::io::{self, BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::protocol::write_line;

pub struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Process {
    pub fn spawn(words: &[String]) -> Result<Self> {
        let (program, arguments) = words.split_first().context("a command is empty")?;
        let spawned = Command::new(program).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.with_context(|| format!("`{program}` cannot be started"))?;
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        Ok(Self { child, output })
    }

    pub fn send(&mut self, value: &impl Serialize) -> Result<()> {
        write_line(self.child.stdin.as_mut().context("it has ended")?, value)
    }

    /// The next line, or `None` if the process has ended well.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let mut line = String::new();
        if self.output.read_line(&mut line)? > 0 {
            return Ok(Some(serde_json::from_str(&line).context("its output is not of the protocol")?));
        }
        match self.child.wait()? {
            status if status.success() => Ok(None),
            status => bail!("it ended with {status}"),
        }
    }
}

impl Drop for Process {
    /// The end of its input tells it to end, which it cannot do while it waits to write.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        _ = io::copy(&mut self.output, &mut io::sink());
        _ = self.child.wait();
    }
}

/// Splits a command into words as a shell would, and expands nothing.
pub fn words(command: &str) -> Result<Vec<String>> {
    shlex::split(command).with_context(|| format!("`{command}` has an open quote"))
}

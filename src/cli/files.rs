//! Reads the files that a command names, and writes those that it makes.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use super::Failure;

/// The most bytes that may be read, and the flag that sets that.
pub type Limit = (usize, &'static str);

/// Reads a file, or standard input for `-`. With a limit, an endless stream is refused too.
pub fn read(path: &Path, (limit, flag): Limit) -> Result<Vec<u8>, Failure> {
    let (mut bytes, most) = (Vec::new(), (limit as u64).saturating_add(1));
    let length = match path == Path::new("-") {
        true => io::stdin().take(most).read_to_end(&mut bytes),
        false => File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes)),
    };
    if length.map_err(|error| unreadable(path, error))? > limit {
        return Err(unreadable(path, format!("it is longer than the limit of {limit} bytes, which {flag} sets")));
    }
    Ok(bytes)
}

pub fn read_text(path: &Path, limit: Limit) -> Result<String, Failure> {
    String::from_utf8(read(path, limit)?).map_err(|_| unreadable(path, "it is not UTF-8 text; save it as UTF-8"))
}

pub fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

fn unreadable(path: &Path, reason: impl std::fmt::Display) -> Failure {
    Failure::new(format!("error: cannot read {}: {reason}", name(path)))
}

pub fn print(write: impl FnOnce(&mut BufWriter<io::StdoutLock>) -> io::Result<()>) -> Result<(), Failure> {
    let mut output = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut output).and_then(|()| writeln!(output)).and_then(|()| output.flush()) {
        // A reader that closes its pipe, as `head` does, has all that it wants.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(format!("error: cannot write the result: {error}")))
        }
        _ => Ok(()),
    }
}

/// A file that is written whole or not at all.
pub struct Output(PathBuf);

impl Output {
    /// Refuses what cannot be written, or is one of the `inputs`, before any long work is done.
    pub fn new<'p>(path: &Path, mut inputs: impl Iterator<Item = &'p PathBuf>) -> Result<Self, Failure> {
        // A link stays, and what it leads to is replaced.
        let this = Self(fs::canonicalize(path).unwrap_or_else(|_| path.into()));
        if this.0.is_dir() {
            return Err(this.unwritable("it is a folder"));
        } else if this.0.is_file() && inputs.any(|input| fs::canonicalize(input).is_ok_and(|input| input == this.0)) {
            return Err(this.unwritable("it is also an input"));
        } else if !this.is_stream() {
            this.draft().map_err(|error| this.unwritable(error.kind()))?;
        }
        Ok(this)
    }

    /// Such as a pipe or a device, which must not be replaced.
    fn is_stream(&self) -> bool {
        self.0.exists() && !self.0.is_file()
    }

    fn draft(&self) -> io::Result<tempfile::NamedTempFile> {
        let create = |path: &Path| File::create_new(path);
        tempfile::Builder::new().prefix(".gradlift").make_in(self.0.parent().unwrap_or(Path::new(".")), create)
    }

    pub fn write(&self, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<(), Failure> {
        let written = match self.is_stream() {
            true => File::create(&self.0).and_then(|mut stream| write(&mut stream)),
            false => self.draft().and_then(|mut draft| {
                write(draft.as_file_mut())?;
                fs::metadata(&self.0).iter().try_for_each(|old| draft.as_file().set_permissions(old.permissions()))?;
                draft.persist(&self.0).map(drop).map_err(|failure| failure.error)
            }),
        };
        written.map_err(|error| self.unwritable(error))
    }

    fn unwritable(&self, reason: impl std::fmt::Display) -> Failure {
        Failure::new(format!("error: cannot write {}: {reason}", self.0.display()))
    }
}

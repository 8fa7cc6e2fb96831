//! The modules that a host supplies. Compiling itself reads no file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::Options;
use crate::source::{Files, Module};
use crate::syntax;

impl Options {
    /// Supplies what `mod name;` stands for, in the source or in another module. Messages call it `name.gl`.
    ///
    /// ```
    /// let options = gradlift::jit::Options::new().module("shapes", "fn disc(r: real) -> real { PI * r^2 }");
    /// assert_eq!(options.grad("mod shapes; |r| shapes::disc(r) / PI")?.value(&[3.0])?, 9.0);
    /// # Ok::<(), gradlift::Error>(())
    /// ```
    pub fn module(self, name: impl Into<String>, source: impl Into<String>) -> Self {
        let name = name.into();
        self.with_module(Module { file: format!("{name}.gl"), name, text: Ok(source.into().into()) })
    }

    /// Reads `NAME.gl` from `folder` now, for each module that `source` reaches and that is not supplied yet. One that
    /// cannot be read, or that passes the limit on source set so far, is an error when the source is compiled.
    pub fn read_modules(mut self, folder: impl AsRef<Path>, source: &str) -> Self {
        let (mut pending, mut seen) = (syntax::declared_modules(source), std::collections::HashSet::new());
        let mut room = self.limits.source_bytes.saturating_sub(source.len());
        while let Some(name) = pending.pop().filter(|_| seen.len() <= Files::MOST) {
            if !seen.insert(name.clone()) {
                continue;
            }
            let index = self.modules.iter().position(|module| module.name == name).unwrap_or(self.modules.len());
            if index == self.modules.len() {
                let path = folder.as_ref().join(format!("{name}.gl"));
                let text = read(&path, &mut room).map(Into::into);
                self.modules.push(Module { name, file: path.display().to_string(), text });
            }
            pending.extend(self.modules[index].text.iter().flat_map(|text| syntax::declared_modules(text)));
        }
        self
    }

    /// The name and source of each module that has been supplied or read.
    pub fn modules(&self) -> impl Iterator<Item = (&str, &str)> {
        self.modules.iter().filter_map(|module| Some((&*module.name, module.text.as_deref().ok()?)))
    }

    fn with_module(mut self, module: Module) -> Self {
        self.modules.retain(|known| known.name != module.name);
        self.modules.push(module);
        self
    }

    pub(super) fn files<'a>(&'a self, source: &'a str) -> Files<'a> {
        Files { name: &self.file, source, modules: &self.modules }
    }
}

/// Takes the text's length from `room`, so that an endless stream is refused too.
fn read(path: &Path, room: &mut usize) -> Result<String, String> {
    let mut bytes = Vec::new();
    let limit = (*room as u64).saturating_add(1);
    File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)).map_err(|error| error.to_string())?;
    let fits = bytes.len() <= *room;
    *room = room.saturating_sub(bytes.len());
    match String::from_utf8(bytes) {
        _ if !fits => Err("with it the program passes the limit on bytes of source".into()),
        text => text.map_err(|_| "it is not UTF-8 text; save it as UTF-8".into()),
    }
}

//! The values bound to an entry's parameters, and the shapes that follow from the length of `x`.

use std::sync::Arc;

use super::builds::{BuildId, Kept, Schedule};
use super::compiled::Compiled;
use super::host::{Argument, Datum, Discrete, Image, Reader, array_words, describe, input};
use crate::error::{Diagnostic, Outcome};
use crate::ir::Ty;
use crate::lower::Parameter;
use crate::specialize::{Length, Lengths};

pub struct Binding {
    datum: Datum,
    image: Image,
    /// Of each leaf.
    lengths: Vec<Lengths>,
    /// How many reals it puts in `x`.
    reals: usize,
    /// The plain value whose numbers the datum borrows.
    _owner: Option<Arc<dyn Argument>>,
}

impl Binding {
    /// Recurs as deep as the datum nests.
    pub fn new(compiled: &Compiled, index: usize, datum: Datum, owner: Option<Arc<dyn Argument>>) -> Self {
        let Parameter { layout, is_differentiated, .. } = compiled.parameters[index];
        let reals = if is_differentiated { datum.count_reals() } else { 0 };
        let image = Image::new(&compiled.layouts, layout, &datum);
        Self { lengths: image.measure(&compiled.layouts[layout].leaves), image, datum, reals, _owner: owner }
    }
}

/// One for each parameter.
pub struct Bindings(pub Vec<Option<Binding>>);

impl Bindings {
    fn of<'a>(&'a self, compiled: &'a Compiled) -> impl Iterator<Item = (&'a Parameter, Option<&'a Binding>)> {
        compiled.parameters.iter().zip(self.0.iter().map(Option::as_ref))
    }

    /// The words of every parameter, all of which must be bound.
    pub fn all_words(&self, compiled: &Compiled) -> Outcome<Vec<u64>> {
        let mut words = Vec::new();
        for (parameter, binding) in self.of(compiled) {
            words.extend(&binding.ok_or_else(|| missing(compiled, parameter))?.image.words);
        }
        Ok(words)
    }

    /// Appends the words that flat goals take after `x`. They stay valid for any `x` of this length, since the reals of
    /// a template are never read.
    pub fn push_words(&self, compiled: &Compiled, x: &[f64], words: &mut Vec<u64>) -> Outcome<()> {
        if let Some((parameter, _)) = self.of(compiled).find(|(p, binding)| !p.is_differentiated && binding.is_none()) {
            return Err(missing(compiled, parameter));
        }
        let spare = self.spare_reals(compiled, x)?;
        for (parameter, binding) in self.of(compiled) {
            match binding {
                Some(binding) => words.extend(&binding.image.words),
                None => push_template(compiled, parameter, spare, words),
            }
        }
        Ok(())
    }

    /// The build for these bindings and an `x` that fits them, which is compiled if it is new, and what it keeps of the data.
    pub fn build(
        &self,
        compiled: &Compiled,
        x: &[f64],
        runtime: &mut gradlift_runtime::Context,
    ) -> Outcome<(BuildId, Kept)> {
        let settled: usize = self.0.iter().flatten().map(|binding| binding.reals).sum();
        let spare = if x.len() > settled { self.spare_reals(compiled, x)?.len() } else { 0 };
        let leaves = self.of(compiled).flat_map(|(parameter, binding)| {
            let of_template = [Length::Exactly(spare as i64), Length::Never, Length::Never];
            (0..compiled.layouts[parameter.layout].leaves.len())
                .map(move |leaf| binding.map_or(of_template, |binding| binding.lengths[leaf]))
        });
        let key = compiled.builds.key(x.len(), leaves);
        let choose = |schedule| compiled.builds.choose(&compiled.options, key.as_ref(), schedule);
        let build = choose(Schedule::Once)?;
        let Some(work) = compiled.builds.data_work(build) else { return Ok((build, Kept::default())) };
        let data = self.of(compiled).filter(|(parameter, _)| !parameter.is_differentiated).flat_map(|(_, bound)| bound);
        let data: Vec<u64> = data.flat_map(|binding| &binding.image.words).copied().collect();
        // SAFETY: all data is bound, and these are its words.
        match unsafe { work.run(runtime, &data) }? {
            Some(kept) => Ok((build, kept)),
            None => Ok((choose(Schedule::EachCall)?, Kept::default())),
        }
    }

    /// As many reals of `x` as are left for the one `[real]` whose length is not bound, if there is one.
    fn spare_reals<'x>(&self, compiled: &Compiled, x: &'x [f64]) -> Outcome<&'x [f64]> {
        let (mut settled, mut open) = (0, false);
        for (parameter, binding) in self.of(compiled).filter(|(parameter, _)| parameter.is_differentiated) {
            if let Some(binding) = binding {
                settled += binding.reals;
                continue;
            }
            for &leaf in &compiled.layouts[parameter.layout].leaves {
                match leaf {
                    Ty::REAL => settled += 1,
                    Ty::REAL_ARRAY if !open => open = true,
                    _ => {
                        let help = "the length of `x` does not settle its shape, so bind a value of that shape";
                        return Err(missing(compiled, parameter).help(help));
                    }
                }
            }
        }
        x.get(settled..).filter(|spare| open || spare.is_empty()).ok_or_else(|| {
            let bound = if open { "at least " } else { "" };
            input(format!("`x` has length {}, but the entry's parameters hold {bound}{settled} reals", x.len()))
                .help("`x` is the reals of every parameter that is not marked `data`, even one that is bound")
        })
    }

    /// The reals of the differentiated parameters, all of which must be bound.
    pub fn point(&self, compiled: &Compiled) -> Outcome<Vec<f64>> {
        let mut x = Vec::new();
        for (parameter, binding) in self.of(compiled).filter(|(parameter, _)| parameter.is_differentiated) {
            binding.ok_or_else(|| missing(compiled, parameter))?.push_reals(&mut x);
        }
        Ok(x)
    }

    /// The value of each differentiated parameter whose reals are `flat`. Belongs on the large stack.
    pub fn unflatten(&self, compiled: &Compiled, mut flat: &[f64], discrete: Discrete) -> Outcome<Vec<Datum>> {
        let spare = self.spare_reals(compiled, flat)?;
        let value = |(parameter, binding): (&Parameter, Option<&Binding>)| match binding {
            Some(binding) => Ok(binding.datum.with_reals(&mut flat, discrete)),
            None => {
                let mut words = Vec::new();
                push_template(compiled, parameter, spare, &mut words);
                // SAFETY: the template's only array is `spare`.
                let shape =
                    unsafe { Reader::read(&compiled.layouts, &compiled.options.limits, parameter.layout, &words) };
                Ok(shape?.with_reals(&mut flat, discrete))
            }
        };
        self.of(compiled).filter(|(parameter, _)| parameter.is_differentiated).map(value).collect()
    }
}

impl Binding {
    pub fn push_reals(&self, x: &mut Vec<f64>) {
        self.datum.visit_reals(|reals| x.extend_from_slice(reals));
    }
}

/// A value for a parameter that is made of reals and at most one `[real]`, which is `spare`.
fn push_template(compiled: &Compiled, parameter: &Parameter, spare: &[f64], words: &mut Vec<u64>) {
    for leaf in &compiled.layouts[parameter.layout].leaves {
        if leaf.is_array() { words.extend(array_words(spare.as_ptr(), spare.len())) } else { words.push(0) }
    }
}

fn missing(compiled: &Compiled, parameter: &Parameter) -> Diagnostic {
    let (name, ty) = (&parameter.name, describe(&compiled.layouts, parameter.layout));
    input(format!("argument `{name}`: it is missing"))
        .at(parameter.span)
        .help(format!("give `{name}` a value of type `{ty}`"))
}

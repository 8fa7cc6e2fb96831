//! Name resolution and type inference: from source text to the [typed program](typed).
//!
//! [`items`] gathers the names and written types of a source. A [`checker`] then infers one function at a time, in one
//! walk that unifies what it can and defers the rest as [`constraints`], and [`settle`]s the result.

mod advice;
mod assertions;
mod attributes;
mod budget;
mod calls;
mod checker;
mod constraints;
mod control;
mod definitions;
mod elementwise;
mod exhaustive;
mod expressions;
mod items;
mod patterns;
mod prelude;
mod scopes;
mod settle;
mod show;
pub(crate) mod suggest;
pub mod typed;
mod unify;
mod written;

use petgraph::graph::{DiGraph, NodeIndex};

use crate::error::{Diagnostic, Error, ErrorKind, Outcome};
use crate::limits::Limits;
use crate::source::{Files, Span, quoted};
use crate::syntax;
use budget::Budget;
use checker::Checker;
use items::Items;
use prelude::prelude;
use typed::{Function, FunctionId, Program};

/// Parses and checks every item of the source, and of the modules that it reaches.
///
/// The entry is the function named `entry`, else the trailing closure, else `main`, else the last function.
pub(crate) fn check(files: Files, entry: Option<&str>, limits: &Limits) -> Outcome<Program> {
    let budget = Budget::new(limits);
    let items = Items::of_user(files, syntax::parse(files, limits)?, &budget)?;
    let mut functions = Vec::with_capacity(items.declarations.len());
    let mut uses = Vec::with_capacity(items.declarations.len());
    for declaration in &items.declarations {
        let (function, used) = Checker::new(&items, declaration, &budget).function()?;
        functions.push(function);
        uses.push(used);
    }
    reject_circular_constants(&items, &uses)?;
    let index = choose_entry(&items, entry)?;
    check_entry(&items, &functions[index], &budget)?;
    let (mut attributes, mut attribute_arguments) = (Vec::new(), None);
    for (position, declaration) in items.declarations.iter().enumerate() {
        if declaration.syntax.parameters.iter().any(|parameter| !parameter.attributes.is_empty()) {
            let (found, gatherer) = Checker::new(&items, declaration, &budget).attributes(&functions[position])?;
            if position == index {
                (attributes, attribute_arguments) = (found, Some(prelude().user_id(functions.len())));
                functions.push(gatherer);
            }
        }
    }
    Ok(Program {
        entry: prelude().user_id(index),
        attributes,
        attribute_arguments,
        functions,
        definitions: items.definitions,
    })
}

/// The same for the tests, whose errors call the source `file`. It needs a stack with room for the nesting allowed.
pub fn check_file(file: &str, source: &str, entry: Option<&str>, limits: &Limits) -> Result<Program, Error> {
    check(Files::alone(file, source), entry, limits).map_err(|diagnostic| Error::new(diagnostic, file, source))
}

fn type_error(span: Span, message: impl Into<String>) -> Diagnostic {
    Diagnostic::new(ErrorKind::Type, message).at(span)
}

fn choose_entry(items: &Items, name: Option<&str>) -> Outcome<usize> {
    let functions = items.declarations.iter().map(|declaration| &declaration.syntax).enumerate();
    let mut functions = functions.filter(|(_, function)| !function.is_constant && function.name.span.file == 0);
    // The trailing closure is called `main` and comes last.
    let named = functions.clone().rfind(|(_, function)| function.name.text == name.unwrap_or("main"));
    match (named, name) {
        (Some((index, _)), _) => Ok(index),
        (None, None) => functions.next_back().map(|(index, _)| index).ok_or_else(|| {
            Diagnostic::new(ErrorKind::Type, "the source has no function to call")
                .help("write `fn main(x: real) -> real { ... }`, or end the source in a closure such as `|x| x * x`")
        }),
        (None, Some(name)) => Err(Diagnostic {
            help: suggest::choose_among(name, functions.map(|(_, function)| function.name.text)),
            ..Diagnostic::new(ErrorKind::Input, format!("the source has no function {}", quoted(name)))
        }),
    }
}

fn check_entry(items: &Items, entry: &Function, budget: &Budget) -> Outcome<()> {
    let name = quoted(&entry.name);
    let help = "call it from a `fn main` that takes and returns plain data, or name another entry";
    if !entry.generics.is_empty() {
        return Err(type_error(entry.span, format!("the entry {name} cannot be generic")).help(help));
    }
    for parameter in &entry.parameters {
        if items.holds_function(&parameter.ty, parameter.span, budget)? {
            return Err(type_error(parameter.span, format!("the entry {name} cannot take a function")).help(help));
        }
    }
    if items.holds_function(&entry.result, entry.span, budget)? {
        return Err(type_error(entry.span, format!("the entry {name} cannot return a function")).help(help));
    }
    Ok(())
}

fn reject_circular_constants(items: &Items, uses: &[Vec<FunctionId>]) -> Outcome<()> {
    if !items.declarations.iter().any(|declaration| declaration.syntax.is_constant) {
        return Ok(());
    }
    let mut graph = DiGraph::<(), ()>::new();
    let nodes: Vec<NodeIndex> = uses.iter().map(|_| graph.add_node(())).collect();
    for (&user, used) in nodes.iter().zip(uses) {
        graph.extend_with_edges(used.iter().filter_map(|&id| Some((user, nodes[prelude().user_index(id)?]))));
    }
    let components = petgraph::algo::kosaraju_scc(&graph).into_iter();
    let cycles = components.filter(|members| members.len() > 1 || graph.contains_edge(members[0], members[0]));
    let members = cycles.flatten().map(|node| &items.declarations[node.index()].syntax);
    match members.filter(|member| member.is_constant).map(|constant| constant.name).min_by_key(|name| name.span.start) {
        Some(name) => Err(type_error(name.span, format!("the constant {} depends on itself", quoted(name.text)))),
        None => Ok(()),
    }
}

//! Types in which each occurrence of a function type has its own lambda set: the closures that can flow there.

use super::budget::Budget;
use super::instances::LambdaId;
use super::mono::{Head, TypeId, Types};
use crate::error::Outcome;
use crate::source::Span;
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;

/// One occurrence of a type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Node {
    /// It holds no function, so all its occurrences are alike.
    Plain(TypeId),
    /// An index into the union-find forest.
    Cell(usize),
}

struct Cell {
    parent: usize,
    ty: TypeId,
    /// As [`Types::parts`] orders them.
    parts: Vec<Node>,
    lambdas: Vec<LambdaId>,
    /// Sets whose lambdas are in this one too, though not the other way round.
    subsets: Vec<Node>,
}

pub struct Sets<'a> {
    pub types: Types<'a>,
    pub budget: Budget,
    cells: Vec<Cell>,
}

impl<'a> Sets<'a> {
    pub fn new(types: Types<'a>, budget: Budget) -> Self {
        Sets { types, budget, cells: Vec::new() }
    }

    /// An occurrence whose sets are all empty. Types that recur through each other have one node each inside it.
    pub fn fresh(&mut self, ty: TypeId, span: Span) -> Outcome<Node> {
        Ok(self.fresh_inside(ty, &mut Vec::new(), span)?.0)
    }

    /// Also gives the lowest position in `open` that the type leads back to.
    fn fresh_inside(&mut self, ty: TypeId, open: &mut Vec<(TypeId, Node)>, span: Span) -> Outcome<(Node, usize)> {
        if !self.types.holds_function(ty) {
            return Ok((Node::Plain(ty), usize::MAX));
        }
        self.budget.spend(1 + open.len() / 16, span)?;
        if let Some(position) = open.iter().position(|(outer, _)| *outer == ty) {
            return Ok((open[position].1, position));
        }
        let (index, position, mut lowest) = (self.cells.len(), open.len(), usize::MAX);
        self.cells.push(Cell { parent: index, ty, parts: Vec::new(), lambdas: Vec::new(), subsets: Vec::new() });
        if let Head::Named(_) = self.types.head(ty) {
            open.push((ty, Node::Cell(index)));
        }
        for &part in self.types.parts(ty, span)?.iter() {
            let (part, reached) = self.fresh_inside(part, open, span)?;
            self.cells[index].parts.push(part);
            lowest = lowest.min(reached);
        }
        if lowest >= position {
            open.truncate(position);
        }
        Ok((Node::Cell(index), lowest))
    }

    /// The node that stands for all those unified with this one.
    pub fn find(&mut self, node: Node) -> Node {
        match node {
            Node::Plain(_) => node,
            Node::Cell(index) => Node::Cell(self.root(index)),
        }
    }

    fn root(&mut self, mut index: usize) -> usize {
        while self.cells[index].parent != index {
            self.cells[index].parent = self.cells[self.cells[index].parent].parent;
            index = self.cells[index].parent;
        }
        index
    }

    /// Makes two occurrences of one type share their sets.
    pub fn unify(&mut self, a: Node, b: Node) {
        let mut pending = smallvec::SmallVec::<[_; 8]>::from_iter([(a, b)]);
        while let Some(pair) = pending.pop() {
            let (Node::Cell(a), Node::Cell(b)) = pair else { continue };
            let (a, b) = (self.root(a), self.root(b));
            // The older cell stays the root, so that the keys of known instances stay valid.
            let Ok([kept, merged]) = self.cells.get_disjoint_mut([a.min(b), a.max(b)]) else { continue };
            merged.parent = kept.parent;
            absorb(&mut kept.lambdas, &mut merged.lambdas);
            absorb(&mut kept.subsets, &mut merged.subsets);
            pending.extend(kept.parts.iter().copied().zip(merged.parts.iter().copied()));
        }
    }

    /// A function type whose set holds that of `function`, and can grow without it.
    pub fn superset(&mut self, function: Node, span: Span) -> Outcome<Node> {
        let (parent, ty, parts) = (self.cells.len(), self.ty(function), self.parts(function, span)?);
        self.cells.push(Cell { parent, ty, parts, lambdas: Vec::new(), subsets: vec![function] });
        Ok(Node::Cell(parent))
    }

    /// Once nothing more is unified, adds the lambdas of its subsets to a set, and puts them in order.
    pub fn complete(&mut self, function: Node, span: Span) -> Outcome<()> {
        let (mut all, mut seen, mut pending) = (BTreeSet::new(), FxHashSet::default(), vec![function]);
        while let Some(Node::Cell(index)) = pending.pop().map(|node| self.find(node)) {
            if seen.insert(index) {
                let Cell { lambdas, subsets, .. } = &self.cells[index];
                self.budget.spend(lambdas.len() + subsets.len(), span)?;
                all.extend(lambdas);
                pending.extend(subsets);
            }
        }
        *self.lambdas(function) = all.into_iter().collect();
        Ok(())
    }

    pub fn ty(&self, node: Node) -> TypeId {
        match node {
            Node::Plain(ty) => ty,
            Node::Cell(index) => self.cells[index].ty,
        }
    }

    pub fn parts(&mut self, node: Node, span: Span) -> Outcome<Vec<Node>> {
        Ok(match node {
            Node::Plain(ty) => self.types.parts(ty, span)?.iter().map(|&part| Node::Plain(part)).collect(),
            Node::Cell(index) => self.cells[index].parts.clone(),
        })
    }

    pub fn part(&mut self, node: Node, k: usize, span: Span) -> Outcome<Node> {
        Ok(match node {
            Node::Plain(ty) => Node::Plain(self.types.parts(ty, span)?[k]),
            Node::Cell(index) => self.cells[index].parts[k],
        })
    }

    /// The parameters and the result of a function type.
    pub fn signature(&mut self, function: Node, span: Span) -> Outcome<(Vec<Node>, Node)> {
        let mut parameters = self.parts(function, span)?;
        let result = parameters.pop().expect("a function has a result");
        Ok((parameters, result))
    }

    /// Where the fields of a variant start among the parts of its enum.
    pub fn first_field(&self, node: Node, variant: usize) -> usize {
        let Head::Named(id) = self.types.head(self.ty(node)) else { unreachable!("an enum is named") };
        let variants = self.types.typed.definition(id).variants();
        variants[..variant].iter().map(|earlier| earlier.fields.len()).sum()
    }

    /// The lambda set of a function type.
    pub fn lambdas(&mut self, function: Node) -> &mut Vec<LambdaId> {
        let Node::Cell(index) = self.find(function) else { unreachable!("a function type holds a function") };
        &mut self.cells[index].lambdas
    }
}

/// Moves the shorter list, whichever it is.
fn absorb<T>(kept: &mut Vec<T>, merged: &mut Vec<T>) {
    if merged.len() > kept.len() {
        std::mem::swap(merged, kept);
    }
    kept.append(merged);
}

//! Types under inference: a union-find graph whose unknowns wake the constraints that wait on them.
//!
//! A full occurs check would make inference quadratic, so only a short cycle is refused as it is made. A long one is
//! found when the type is settled.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::typed::{Bound, DefinitionId, Generic, Type};

/// A type that may not be known yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ty(pub u32);

impl Ty {
    pub const REAL: Ty = Ty(0);
    pub const INT: Ty = Ty(1);
    pub const BOOL: Ty = Ty(2);
    pub const UNIT: Ty = Ty(3);

    /// Stands for this type in the typed tree until the function is settled.
    pub fn placeholder(self) -> Type {
        Type::Generic(self.0)
    }

    pub fn of(placeholder: &Type) -> Ty {
        let Type::Generic(index) = placeholder else { unreachable!("the type is already settled") };
        Ty(*index)
    }
}

/// What is known of an unknown type. Each class is narrower than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Any,
    /// `real` or `int`.
    Number,
    /// A number that is the type of an integer literal.
    Literal,
}

/// The outermost layer of a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Head {
    Unknown(Class),
    Real,
    Int,
    Bool,
    Generic(u32),
    Tuple,
    Array,
    Named(DefinitionId),
    /// The result is the last part.
    Function,
}

impl Head {
    pub fn with(self, mut parts: Vec<Type>) -> Type {
        match self {
            Head::Real | Head::Unknown(Class::Any | Class::Number) => Type::Real,
            Head::Int | Head::Unknown(Class::Literal) => Type::Int,
            Head::Bool => Type::Bool,
            Head::Generic(index) => Type::Generic(index),
            Head::Tuple => Type::Tuple(parts.into()),
            Head::Array => Type::Array(Arc::new(parts.remove(0))),
            Head::Named(id) => Type::Named(id, parts.into()),
            Head::Function => {
                let result = parts.remove(parts.len() - 1);
                Type::Function(parts.into(), Arc::new(result))
            }
        }
    }
}

pub type Parts = SmallVec<[Ty; 4]>;

struct Node {
    parent: Cell<Ty>,
    head: Head,
    parts: Parts,
    /// The constraints to run again when more is known.
    waiting: SmallVec<[u32; 4]>,
}

pub struct Table<'a> {
    nodes: Vec<Node>,
    generics: &'a [Generic],
    /// The constraints that may now make progress.
    pub woken: VecDeque<u32>,
}

impl<'a> Table<'a> {
    pub fn new(generics: &'a [Generic]) -> Self {
        let mut table = Self { nodes: Vec::with_capacity(64), generics, woken: VecDeque::new() };
        for head in [Head::Real, Head::Int, Head::Bool, Head::Tuple] {
            table.make(head, []);
        }
        table
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn make(&mut self, head: Head, parts: impl IntoIterator<Item = Ty>) -> Ty {
        let ty = Ty(self.nodes.len() as u32);
        let parts = parts.into_iter().collect();
        self.nodes.push(Node { parent: Cell::new(ty), head, parts, waiting: SmallVec::new() });
        ty
    }

    pub fn unknown(&mut self, class: Class) -> Ty {
        self.make(Head::Unknown(class), [])
    }

    pub fn fresh(&mut self) -> Ty {
        self.unknown(Class::Any)
    }

    /// Brings in a known type, with `arguments` for its generics.
    pub fn import(&mut self, ty: &Type, arguments: &[Ty]) -> Ty {
        let head = match *ty {
            Type::Real => return Ty::REAL,
            Type::Int => return Ty::INT,
            Type::Bool => return Ty::BOOL,
            Type::Generic(index) => return arguments[index as usize],
            Type::Tuple(_) => Head::Tuple,
            Type::Array(_) => Head::Array,
            Type::Named(id, _) => Head::Named(id),
            Type::Function(..) => Head::Function,
        };
        let parts: Parts = ty.parts().map(|part| self.import(part, arguments)).collect();
        self.make(head, parts)
    }

    /// The representative of all the types that have been unified with `ty`.
    pub fn root(&self, mut ty: Ty) -> Ty {
        loop {
            let parent = &self.nodes[ty.0 as usize].parent;
            if parent.get() == ty {
                return ty;
            }
            parent.set(self.nodes[parent.get().0 as usize].parent.get());
            ty = parent.get();
        }
    }

    pub fn head(&self, ty: Ty) -> Head {
        self.nodes[self.root(ty).0 as usize].head
    }

    pub fn parts(&self, ty: Ty) -> &[Ty] {
        &self.nodes[self.root(ty).0 as usize].parts
    }

    /// The parameters and the result of a function type.
    pub fn signature(&self, function: Ty) -> (Parts, Ty) {
        let (&result, parameters) = self.parts(function).split_last().expect("a function has a result");
        (parameters.into(), result)
    }

    pub fn is_number(&self, head: Head) -> bool {
        match head {
            Head::Real | Head::Int | Head::Unknown(Class::Number | Class::Literal) => true,
            Head::Generic(index) => self.generics[index as usize].bound == Some(Bound::Number),
            _ => false,
        }
    }

    /// Has `constraint` woken whenever more becomes known of `ty`.
    pub fn wait(&mut self, ty: Ty, constraint: u32) {
        let root = self.root(ty);
        let node = &mut self.nodes[root.0 as usize];
        if let Head::Unknown(_) = node.head {
            node.waiting.push(constraint);
        }
    }

    /// Makes two types equal, if they can be.
    #[must_use]
    pub fn unify(&mut self, left: Ty, right: Ty) -> bool {
        let mut pending: SmallVec<[(Ty, Ty); 8]> = smallvec::smallvec![(left, right)];
        // Known types are merged only on success, so that a message can still tell them apart.
        let mut matched = FxHashSet::default();
        while let Some((left, right)) = pending.pop() {
            let (left, right) = (self.root(left), self.root(right));
            match (self.head(left), self.head(right)) {
                _ if left == right => {}
                (Head::Unknown(narrow), Head::Unknown(wide)) if narrow >= wide => self.bind(right, left),
                (Head::Unknown(Class::Any), _) | (_, Head::Unknown(Class::Any)) if self.is_circular(left, right) => {
                    return false;
                }
                (Head::Unknown(Class::Any), _) => self.bind(left, right),
                (_, Head::Unknown(Class::Any)) => self.bind(right, left),
                (Head::Unknown(_), other) if self.is_number(other) => self.bind(left, right),
                (other, Head::Unknown(_)) if self.is_number(other) => self.bind(right, left),
                (one, other) if one != other || self.parts(left).len() != self.parts(right).len() => return false,
                _ if matched.insert((left, right)) => {
                    pending.extend(self.parts(left).iter().copied().zip(self.parts(right).iter().copied()).rev());
                }
                _ => {}
            }
        }
        for (left, right) in matched {
            self.nodes[self.root(left).0 as usize].parent.set(self.root(right));
        }
        true
    }

    /// Whether the two types differ in that one has an unknown where the other has a type that holds it.
    pub fn is_circular(&self, left: Ty, right: Ty) -> bool {
        let mut room = 64;
        self.either_holds_other(self.root(left), self.root(right), &mut room)
    }

    fn either_holds_other(&self, left: Ty, right: Ty, room: &mut usize) -> bool {
        match (self.head(left), self.head(right)) {
            (Head::Unknown(_), _) => self.holds(right, left, room),
            (_, Head::Unknown(_)) => self.holds(left, right, room),
            (one, other) => {
                let mut pairs = self.parts(left).iter().zip(self.parts(right)).take(*room);
                one == other
                    && pairs.any(|(&a, &b)| spend(room) && self.either_holds_other(self.root(a), self.root(b), room))
            }
        }
    }

    fn holds(&self, whole: Ty, unknown: Ty, room: &mut usize) -> bool {
        let mut parts = self.parts(whole).iter().take(*room);
        parts.any(|&part| spend(room) && (self.root(part) == unknown || self.holds(part, unknown, room)))
    }

    fn bind(&mut self, unknown: Ty, target: Ty) {
        let [unknown, node] = self.nodes.get_disjoint_mut([unknown.0 as usize, target.0 as usize]).expect("two roots");
        unknown.parent.set(target);
        let mut waiting = std::mem::take(&mut unknown.waiting);
        if unknown.head != node.head {
            self.woken.extend(&waiting);
        }
        if let Head::Unknown(_) = node.head {
            if waiting.len() > node.waiting.len() {
                std::mem::swap(&mut waiting, &mut node.waiting);
            }
            node.waiting.append(&mut waiting);
        }
    }

    /// What is known of a type so far, with at most about `parts` parts. The rest is a generic that has no name.
    pub fn sketch(&self, ty: Ty, parts: &mut usize) -> Type {
        let head = self.head(ty);
        if matches!(head, Head::Unknown(_)) || *parts == 0 {
            return Type::Generic(u32::MAX);
        }
        *parts -= 1;
        head.with(self.parts(ty).iter().map(|&part| self.sketch(part, parts)).collect())
    }
}

fn spend(room: &mut usize) -> bool {
    room.checked_sub(1).map(|rest| *room = rest).is_some()
}

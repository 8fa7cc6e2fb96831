//! Types without generics, each stored once.

use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::limits::Limits;
use crate::source::Span;
use crate::types::typed::{self, DefinitionId, Type};
use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TypeId(u32);
entity_impl!(TypeId, "type");

impl TypeId {
    pub const REAL: TypeId = TypeId(0);
    pub const INT: TypeId = TypeId(1);
    pub const BOOL: TypeId = TypeId(2);
    pub const UNIT: TypeId = TypeId(3);
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Head {
    Real,
    Int,
    Bool,
    Tuple,
    Array,
    /// Its arguments are the parameters, then the result.
    Function,
    Named(DefinitionId),
}

struct Entry {
    head: Head,
    arguments: Rc<[TypeId]>,
    /// Of a struct or an enum, once asked for.
    fields: Option<Rc<[TypeId]>>,
    holds_function: bool,
    depth: usize,
    size: usize,
}

pub struct Types<'a> {
    pub typed: &'a typed::Program,
    nesting: usize,
    entries: PrimaryMap<TypeId, Entry>,
    ids: FxHashMap<(Head, Rc<[TypeId]>), TypeId>,
    /// By the address of a written type's arguments, because written types share their parts.
    resolved: FxHashMap<(Head, *const Type, TypeId), TypeId>,
    mention_functions: FxHashMap<DefinitionId, bool>,
}

impl<'a> Types<'a> {
    pub fn new(typed: &'a typed::Program, limits: &Limits) -> Outcome<Self> {
        let mut types = Types {
            typed,
            nesting: limits.nesting,
            entries: PrimaryMap::new(),
            ids: FxHashMap::default(),
            resolved: FxHashMap::default(),
            mention_functions: FxHashMap::default(),
        };
        for head in [Head::Real, Head::Int, Head::Bool, Head::Tuple] {
            types.make(head, Rc::default(), Span::default())?;
        }
        Ok(types)
    }

    pub fn head(&self, ty: TypeId) -> Head {
        self.entries[ty].head
    }

    pub fn holds_function(&self, ty: TypeId) -> bool {
        self.entries[ty].holds_function
    }

    /// A written type, given the tuple of types that its generics stand for.
    pub fn resolve(&mut self, ty: &'a Type, generics: TypeId, span: Span) -> Outcome<TypeId> {
        let (head, arguments) = match ty {
            Type::Real => return Ok(TypeId::REAL),
            Type::Int => return Ok(TypeId::INT),
            Type::Bool => return Ok(TypeId::BOOL),
            Type::Generic(index) => return Ok(self.entries[generics].arguments[*index as usize]),
            Type::Function(..) => return self.apply(Head::Function, ty.parts(), generics, span),
            Type::Tuple(items) => (Head::Tuple, &items[..]),
            Type::Array(element) => (Head::Array, std::slice::from_ref(&**element)),
            Type::Named(id, arguments) => (Head::Named(*id), &arguments[..]),
        };
        let key = (head, arguments.as_ptr(), generics);
        if let Some(&known) = self.resolved.get(&key) {
            return Ok(known);
        }
        let id = self.apply(head, arguments, generics, span)?;
        self.resolved.insert(key, id);
        Ok(id)
    }

    /// The type with this head and these written arguments.
    pub fn apply(
        &mut self,
        head: Head,
        arguments: impl IntoIterator<Item = &'a Type>,
        generics: TypeId,
        span: Span,
    ) -> Outcome<TypeId> {
        let arguments = arguments.into_iter().map(|ty| self.resolve(ty, generics, span)).collect::<Outcome<_>>()?;
        self.make(head, arguments, span)
    }

    pub fn make(&mut self, head: Head, arguments: Rc<[TypeId]>, span: Span) -> Outcome<TypeId> {
        if let Some(&id) = self.ids.get(&(head, arguments.clone())) {
            return Ok(id);
        }
        let inner = || arguments.iter().map(|&argument| &self.entries[argument]);
        let depth = inner().map(|entry| entry.depth + 1).max().unwrap_or(0);
        let size = 1 + inner().map(|entry| entry.size).sum::<usize>();
        // The slack is for the tuples that list a function's generics or parameters.
        if depth > self.nesting + 2 || size > 4 * Type::MAX_PARTS {
            let message = "a type here grows past the limit on its size or nesting";
            let help = "recursion at ever larger types cannot be compiled: hold values of varying depth in an enum";
            return Err(Diagnostic::new(ErrorKind::Limit, message).at(span).help(help));
        }
        let holds_function = inner().any(|entry| entry.holds_function)
            || head == Head::Function
            || matches!(head, Head::Named(id) if self.mentions_function(id));
        let entry = Entry { head, arguments: arguments.clone(), fields: None, holds_function, depth, size };
        let id = self.entries.push(entry);
        self.ids.insert((head, arguments), id);
        Ok(id)
    }

    /// The fields of a struct or of every variant of an enum; the arguments of any other type.
    pub fn parts(&mut self, ty: TypeId, span: Span) -> Outcome<Rc<[TypeId]>> {
        let entry = &self.entries[ty];
        let (Head::Named(id), None) = (entry.head, &entry.fields) else {
            return Ok(entry.fields.as_ref().unwrap_or(&entry.arguments).clone());
        };
        let generics = self.make(Head::Tuple, entry.arguments.clone(), span)?;
        let fields = self.typed.definition(id).field_types().map(|field| self.resolve(field, generics, span));
        let fields: Rc<[TypeId]> = fields.collect::<Outcome<_>>()?;
        self.entries[ty].fields = Some(fields.clone());
        Ok(fields)
    }

    fn mentions_function(&mut self, definition: DefinitionId) -> bool {
        if let Some(&known) = self.mention_functions.get(&definition) {
            return known;
        }
        let mut seen = FxHashSet::from_iter([definition]);
        let mut pending: Vec<_> = self.typed.definition(definition).field_types().collect();
        while let Some(ty) = pending.pop() {
            pending.extend(ty.parts());
            let mut found = matches!(ty, Type::Function(..));
            if let Type::Named(id, _) = ty {
                match self.mention_functions.get(id) {
                    Some(&known) => found = known,
                    None if seen.insert(*id) => pending.extend(self.typed.definition(*id).field_types()),
                    None => {}
                }
            }
            if found {
                self.mention_functions.insert(definition, true);
                return true;
            }
        }
        self.mention_functions.extend(seen.into_iter().map(|id| (id, false)));
        false
    }

    /// Spells a type as source does.
    pub fn show(&self, ty: TypeId) -> String {
        self.typed.show(&self.written(ty))
    }

    fn written(&self, ty: TypeId) -> Type {
        let entry = &self.entries[ty];
        let mut arguments: Vec<_> = entry.arguments.iter().map(|&argument| self.written(argument)).collect();
        let mut last = || Arc::new(arguments.pop().expect("an element or a result"));
        match entry.head {
            Head::Real => Type::Real,
            Head::Int => Type::Int,
            Head::Bool => Type::Bool,
            Head::Array => Type::Array(last()),
            Head::Function => {
                let result = last();
                Type::Function(arguments.into(), result)
            }
            Head::Tuple => Type::Tuple(arguments.into()),
            Head::Named(id) => Type::Named(id, arguments.into()),
        }
    }
}

//! The typed program: still generic and higher-order, with every name resolved and every type settled.
//!
//! - Types are self-contained values, cheap to clone. Aliases are expanded. Written out in full, none is deeper than
//!   `Limits::nesting` or has more than [`Type::MAX_PARTS`] parts.
//! - Operator chains, `else if` chains and statements are flat vectors, so the depth of a body is bounded by a small
//!   multiple of `Limits::nesting`.
//! - Method calls are plain calls, a constructor used as a value is a closure, a constant is a function of no
//!   parameters, and a trailing closure is an ordinary function.
//! - A function of one real that is used on more than one is wrapped in the prelude's `_leaf_by_leaf`.
//! - Everything is evaluated left to right, except where [`Statement`] says otherwise.
//!
//! Left to lowering, because they depend on the instance: arithmetic on a type that mentions a generic, misuse of a
//! derivative, and recursion at ever larger types.
//!
//! # Forms that only the prelude may use
//!
//! - `intrinsic fn name<A>(x: A) -> B;` has no body: lowering implements it by name.
//! - Names that start with `_` are invisible to users.
//! - A generic may have a [`Bound`]: `<T: number>`, `<T: arithmetic>` and so on.
//! - `_require` is an `assert` that fails as the user's own would. The prelude's `assert` is a run-time error.
//! - `#[derivative(rule)]` may be on a function that takes functions, and `#[derivative(rule, pullback)]` names a
//!   second function. Their signatures are not checked, and they must declare the generics of the function they serve.

use std::sync::Arc;

use super::prelude::prelude;
use crate::source::Span;
pub use crate::syntax::ast::{AttributeKind, Comparison, Operator};

/// Stands for a value in the message of an assertion.
pub const HOLE: char = '\0';

/// Names a function or a constant, of the user or of the prelude.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FunctionId(pub u32);

/// Names a struct or an enum, of the user or of the prelude.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DefinitionId(pub u32);

/// An index into [`Function::locals`]. Closures share the numbering of the function that they are written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LocalId(pub u32);

/// A checked source together with the prelude.
#[derive(Debug)]
pub struct Program {
    /// Not generic, and no function occurs in its parameter or result types.
    pub entry: FunctionId,
    /// Those on the entry's parameters.
    pub attributes: Vec<Attribute>,
    /// If there are any: a function of the entry's data that gives all their arguments, in one tuple.
    pub attribute_arguments: Option<FunctionId>,
    /// The user's functions, whose ids follow the prelude's.
    pub(super) functions: Vec<Function>,
    /// The prelude's definitions, then the user's.
    pub(super) definitions: Vec<Definition>,
}

impl Program {
    /// A prelude function is checked when it is first asked for, once per process.
    pub fn function(&self, id: FunctionId) -> &Function {
        match prelude().user_index(id) {
            Some(index) => &self.functions[index],
            None => prelude().function(id),
        }
    }

    pub fn entry_mut(&mut self) -> Option<&mut Function> {
        self.functions.get_mut(prelude().user_index(self.entry)?)
    }

    pub fn definition(&self, id: DefinitionId) -> &Definition {
        &self.definitions[id.0 as usize]
    }

    /// Finds any function of the prelude, even one that is invisible to users or hidden by their items.
    pub fn prelude_function(&self, name: &str) -> Option<FunctionId> {
        prelude().function_named(name)
    }

    /// Finds a struct or enum of the prelude, such as `List`.
    pub fn prelude_definition(&self, name: &str) -> Option<DefinitionId> {
        let mut definitions = prelude().items.definitions.iter();
        definitions.position(|definition| definition.name == name).map(|index| DefinitionId(index as u32))
    }

    /// Spells a type as source does, with `_` for each generic.
    pub fn show(&self, ty: &Type) -> String {
        super::show::show(ty, &self.definitions, &[])
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Real,
    Int,
    Bool,
    /// `()` is the empty tuple.
    Tuple(Arc<[Type]>),
    Array(Arc<Type>),
    /// A struct or an enum with its type arguments.
    Named(DefinitionId, Arc<[Type]>),
    /// Parameters and result.
    Function(Arc<[Type]>, Arc<Type>),
    /// An index into the generics of the enclosing function or definition.
    Generic(u32),
}

impl Type {
    pub const MAX_PARTS: usize = 1 << 17;

    pub fn unit() -> Self {
        Type::Tuple(Arc::default())
    }

    /// The types directly inside this one. A function's result comes last.
    pub fn parts(&self) -> impl Iterator<Item = &Type> {
        let (items, last): (&[Type], _) = match self {
            Type::Real | Type::Int | Type::Bool | Type::Generic(_) => (&[], None),
            Type::Tuple(items) | Type::Named(_, items) => (items, None),
            Type::Array(element) => (&[], Some(&**element)),
            Type::Function(parameters, result) => (parameters, Some(&**result)),
        };
        items.iter().chain(last)
    }

    /// Replaces each generic by its argument.
    pub fn substitute(&self, arguments: &[Type]) -> Type {
        let all = |types: &[Type]| types.iter().map(|ty| ty.substitute(arguments)).collect();
        match self {
            Type::Real | Type::Int | Type::Bool => self.clone(),
            Type::Tuple(items) => Type::Tuple(all(items)),
            Type::Array(element) => Type::Array(Arc::new(element.substitute(arguments))),
            Type::Named(id, items) => Type::Named(*id, all(items)),
            Type::Function(parameters, result) => {
                Type::Function(all(parameters), Arc::new(result.substitute(arguments)))
            }
            Type::Generic(index) => arguments[*index as usize].clone(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Generic {
    pub name: String,
    pub bound: Option<Bound>,
}

/// What a prelude function demands of a type argument. It is checked at each use, and if nothing settles the argument
/// it is `real` (or `int`, if only integer literals have that type).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    /// `real` or `int`. The function may compare such values and write integer literals of the type.
    Number,
    /// `int`, or anything built from reals by tuples, structs and arrays. A user's generic passes, so lowering must
    /// still check the instance.
    Arithmetic,
    /// Built from reals, so that an integer literal is a real.
    Leafwise,
    /// `real` or `[real]`. As with the next two, a user's generic passes, and what nothing settles is the first.
    Reals,
    /// `int` or `[int]`
    Ints,
    /// `[real]` or `[[real]]`
    Vectors,
}

/// A struct or an enum. A struct recurs only through an array, an enum or a function.
#[derive(Clone, Debug)]
pub struct Definition {
    pub name: String,
    pub generics: Vec<Generic>,
    pub shape: Shape,
    pub span: Span,
}

impl Definition {
    /// Empty for an enum.
    pub fn fields(&self) -> &[Field] {
        if let Shape::Struct(fields) = &self.shape { fields } else { &[] }
    }

    /// The types of the fields of a struct, or of every variant of an enum in turn.
    pub fn field_types(&self) -> impl Iterator<Item = &Type> {
        let of_variants = self.variants().iter().flat_map(|variant| &variant.fields);
        self.fields().iter().map(|field| &field.ty).chain(of_variants)
    }

    /// Empty for a struct.
    pub fn variants(&self) -> &[Variant] {
        if let Shape::Enum(variants) = &self.shape { variants } else { &[] }
    }
}

#[derive(Clone, Debug)]
pub enum Shape {
    Struct(Vec<Field>),
    /// At least one variant.
    Enum(Vec<Variant>),
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub ty: Type,
}

#[derive(Clone, Debug)]
pub struct Variant {
    pub name: String,
    pub fields: Vec<Type>,
}

#[derive(Debug)]
pub struct Function {
    pub name: String,
    /// Of the name.
    pub span: Span,
    pub generics: Vec<Generic>,
    /// Parameter `i` is local `i`.
    pub parameters: Vec<Parameter>,
    pub result: Type,
    pub locals: Vec<Local>,
    /// `None` for an intrinsic, or for the user's `extern fn`.
    pub body: Option<Expr>,
    pub rule: Option<Rule>,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub is_data: bool,
    pub ty: Type,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Attribute {
    /// An index into the entry's parameters.
    pub parameter: usize,
    pub kind: AttributeKind,
    /// Its part of the result of [`Program::attribute_arguments`].
    pub arguments: std::ops::Range<usize>,
    pub span: Span,
}

/// One binding. A name that is bound again is a new local.
#[derive(Clone, Debug)]
pub struct Local {
    pub name: String,
    pub is_mutable: bool,
    pub ty: Type,
}

/// A derivative given by hand.
#[derive(Clone, Debug)]
pub struct Rule {
    /// Takes the parameters, then a tangent for each of them, and returns the tangent of the result.
    pub tangent: FunctionRef,
    /// Takes the parameters, then the cotangent of the result, and returns a tuple of one cotangent per parameter.
    pub pullback: Option<FunctionRef>,
    /// Of the rule's name in the attribute.
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct FunctionRef {
    pub id: FunctionId,
    /// One for each of the function's generics.
    pub type_arguments: Vec<Type>,
}

#[derive(Debug)]
pub struct Expr {
    pub kind: ExprKind,
    /// An expression that never finishes, such as `return`, has whichever type its context demands.
    pub ty: Type,
    pub span: Span,
}

#[derive(Debug)]
pub enum ExprKind {
    Real(f64),
    /// Of type `int`; in the prelude also of a generic with [`Bound::Number`], which may turn out to be `real`.
    Int(i64),
    Bool(bool),
    Local(LocalId),
    /// A named function as a value.
    Function(FunctionRef),
    /// The result of calling a function of no parameters and no generics. No constant depends on itself.
    Constant(FunctionId),
    Closure(Box<Closure>),
    /// A direct call has an [`ExprKind::Function`] as its callee.
    Call {
        callee: Box<Expr>,
        arguments: Vec<Expr>,
    },

    Tuple(Vec<Expr>),
    /// Every field once, with its index in the definition, in the order written.
    Struct(Vec<(usize, Expr)>),
    /// A variant's index in the enum that is this expression's type, and its fields.
    Variant(usize, Vec<Expr>),
    Array(Vec<Expr>),
    /// `[value; count]`
    Repeat {
        value: Box<Expr>,
        count: Box<Expr>,
    },
    /// A field of a tuple or a struct, by index.
    Field(Box<Expr>, usize),
    Index {
        array: Box<Expr>,
        index: Box<Expr>,
    },
    /// An inclusive slice has an end.
    Slice {
        array: Box<Expr>,
        start: Option<Box<Expr>>,
        end: Option<Box<Expr>>,
        is_inclusive: bool,
    },

    /// Of an int, or leaf by leaf.
    Negate(Box<Expr>),
    Not(Box<Expr>),
    /// `first op operand op operand ...`, grouped to the left.
    Arithmetic {
        first: Box<Expr>,
        steps: Vec<Step>,
    },
    /// The sides are as in a [`Step`] on reals, or the exponent is an int.
    Power {
        base: Box<Expr>,
        exponent: Box<Expr>,
    },
    /// Of two reals or two ints, or for `==` and `!=` two values of any type that holds no function.
    Compare(Comparison, Box<Expr>, Box<Expr>),
    /// `a && b && ...`, which stops at the first false operand.
    And(Vec<Expr>),
    /// `a || b || ...`, which stops at the first true operand.
    Or(Vec<Expr>),

    /// A missing result is filled in with `()`, or with [`ExprKind::Unreachable`].
    Block {
        statements: Vec<Statement>,
        result: Box<Expr>,
    },
    /// The conditions and bodies of `if` and each `else if`. A missing `else` is filled in with `()`.
    If {
        branches: Vec<(Expr, Expr)>,
        otherwise: Box<Expr>,
    },
    /// The arms without guards are exhaustive.
    Match {
        scrutinee: Box<Expr>,
        arms: Vec<Arm>,
    },
    /// The pattern cannot fail.
    For {
        pattern: Box<Pattern>,
        sequence: Box<Sequence>,
        body: Box<Expr>,
    },
    /// The condition holds no `break` or `continue` of this loop.
    While {
        condition: Box<Expr>,
        body: Box<Expr>,
    },
    /// Of type `()` if a `break` leaves it; otherwise it never finishes.
    Loop(Box<Expr>),
    /// Leaves the innermost loop, which is in the same function or closure.
    Break,
    Continue,
    /// Leaves the innermost closure or function.
    Return(Box<Expr>),
    /// Ends a block whose statements never finish.
    Unreachable,
    Assert {
        condition: Box<Expr>,
        /// It has a [`HOLE`] for each of the locals shown.
        message: String,
        shown: Vec<Expr>,
        /// Whether a failure blames the input, and is not a solver's.
        is_assumption: bool,
    },
}

#[derive(Debug)]
pub struct Closure {
    /// Distinguishes the closures of one function.
    pub index: u32,
    /// The outer locals that the body or a closure inside it reads, each once. They are copied when the closure is made.
    pub captures: Vec<LocalId>,
    /// Patterns that cannot fail.
    pub parameters: Vec<Pattern>,
    pub body: Expr,
}

/// One operator of a chain with its right operand. The sides are `T op T`, `real op T` or `T op real`, where `T` is
/// built from reals, or `int op int`.
#[derive(Debug)]
pub struct Step {
    pub operator: Operator,
    pub operand: Expr,
    /// Of the operator.
    pub span: Span,
}

/// What a `for` loop runs over. It is evaluated once, before the loop.
#[derive(Debug)]
pub enum Sequence {
    Range { start: Expr, end: Expr, is_inclusive: bool, is_reversed: bool },
    Array(Expr),
}

#[derive(Debug)]
pub struct Arm {
    pub pattern: Pattern,
    pub guard: Option<Expr>,
    pub body: Expr,
}

/// As in Rust, an assignment evaluates its value first, then the indices of its target, and only then reads the target.
#[derive(Debug)]
pub enum Statement {
    /// The pattern can fail only on the length of an array, which is a run-time error.
    Let {
        pattern: Pattern,
        value: Expr,
    },
    Assign {
        target: Target,
        value: Expr,
    },
    /// `place op= value`, with sides as in a [`Step`] and a result of the place's type. The span is the operator's.
    Update {
        place: Place,
        operator: Operator,
        value: Expr,
        span: Span,
    },
    /// Of type `()`.
    Expr(Expr),
}

#[derive(Debug)]
pub enum Target {
    Place(Place),
    /// Assigned from left to right.
    Tuple(Vec<Target>),
    /// `_`
    Ignore,
}

/// A mutable local of the innermost closure or function, or a path in one.
#[derive(Debug)]
pub struct Place {
    pub local: LocalId,
    pub path: Vec<Access>,
    /// Of what the whole path reaches.
    pub ty: Type,
    pub span: Span,
}

#[derive(Debug)]
pub enum Access {
    /// Of a tuple or a struct.
    Field(usize),
    Index(Expr),
}

#[derive(Debug)]
pub struct Pattern {
    pub kind: PatternKind,
    pub ty: Type,
    pub span: Span,
}

#[derive(Debug)]
pub enum PatternKind {
    Wildcard,
    Bind(LocalId),
    Int(i64),
    Bool(bool),
    /// Every field of a tuple or a struct, in the order of its definition.
    Fields(Vec<Pattern>),
    /// A variant's index and every one of its fields.
    Variant(usize, Vec<Pattern>),
    /// Only in `let`, and not under an [`PatternKind::Or`].
    Array(Vec<Pattern>),
    /// The first alternative that fits is taken. Each binds the same locals.
    Or(Vec<Pattern>),
}

//! The program as written. Chains of operators, of `else if` and of statements are flat.

use crate::source::Span;

#[derive(Clone, Copy, Debug)]
pub struct Name<'source> {
    pub text: &'source str,
    pub span: Span,
}

/// Takes the name of an item apart, if it is `module::item`.
pub fn split_module(name: &str) -> (Option<&str>, &str) {
    let is_gap = |character| !unicode_ident::is_xid_continue(character);
    match (name.split_once(is_gap), name.rsplit_once(is_gap)) {
        (Some((module, _)), Some((_, item))) => (Some(module), item),
        _ => (None, name),
    }
}

/// `name` or `Qualifier::name`. The first of them may start with a module.
#[derive(Clone, Copy, Debug)]
pub struct Path<'source> {
    pub qualifier: Option<Name<'source>>,
    pub name: Name<'source>,
}

#[derive(Debug, Default)]
pub struct Module<'source> {
    pub functions: Vec<Function<'source>>,
    pub definitions: Vec<Definition<'source>>,
    pub aliases: Vec<Alias<'source>>,
    /// The closure that the source ends in.
    pub closure: Option<Function<'source>>,
    /// The name in each `mod name;`.
    pub modules: Vec<Name<'source>>,
    pub uses: Vec<Use<'source>>,
}

#[derive(Debug)]
pub struct Use<'source> {
    pub module: Name<'source>,
    /// An item and what it is called here, or `None` for `*`.
    pub item: Option<(Name<'source>, Name<'source>)>,
}

/// A function, a constant or the trailing closure.
#[derive(Debug)]
pub struct Function<'source> {
    pub name: Name<'source>,
    pub is_constant: bool,
    pub generics: Vec<Generic<'source>>,
    pub parameters: Vec<Parameter<'source>>,
    pub result: Option<Type<'source>>,
    /// `None` for an intrinsic.
    pub body: Option<Expr<'source>>,
    /// The names in `#[derivative(...)]`.
    pub rules: Vec<Name<'source>>,
}

#[derive(Debug)]
pub struct Generic<'source> {
    pub name: Name<'source>,
    pub bound: Option<Name<'source>>,
}

#[derive(Debug)]
pub struct Parameter<'source> {
    pub pattern: Pattern<'source>,
    pub is_data: bool,
    /// Only a closure may leave it out.
    pub ty: Option<Type<'source>>,
    pub attributes: Vec<Attribute<'source>>,
}

/// Says where a parameter of the entry is searched for or sampled.
#[derive(Debug)]
pub struct Attribute<'source> {
    pub kind: AttributeKind,
    pub arguments: Vec<Expr<'source>>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttributeKind {
    Lower,
    Upper,
    Len,
    Simplex,
    Ordered,
    CholeskyCorr,
}

#[derive(Debug)]
pub struct Definition<'source> {
    pub name: Name<'source>,
    pub generics: Vec<Generic<'source>>,
    pub shape: Shape<'source>,
}

#[derive(Debug)]
pub enum Shape<'source> {
    Struct(Vec<(Name<'source>, Type<'source>)>),
    Enum(Vec<(Name<'source>, Vec<Type<'source>>)>),
}

#[derive(Debug)]
pub struct Alias<'source> {
    pub name: Name<'source>,
    pub generics: Vec<Generic<'source>>,
    pub ty: Type<'source>,
}

#[derive(Debug)]
pub struct Type<'source> {
    pub kind: TypeKind<'source>,
    pub span: Span,
}

#[derive(Debug)]
pub enum TypeKind<'source> {
    Named(Name<'source>, Vec<Type<'source>>),
    Tuple(Vec<Type<'source>>),
    Array(Box<Type<'source>>),
    Function(Vec<Type<'source>>, Option<Box<Type<'source>>>),
}

#[derive(Debug)]
pub struct Expr<'source> {
    pub kind: ExprKind<'source>,
    pub span: Span,
}

type Child<'source> = Box<Expr<'source>>;

#[derive(Debug)]
pub enum ExprKind<'source> {
    /// Digits alone, which may stand for an int or a real.
    Integer(i64),
    Real(f64),
    Bool(bool),
    Text(String),
    Name(&'source str),
    Qualified(Box<Path<'source>>),
    Closure(Box<Closure<'source>>),
    Call(Child<'source>, Vec<Expr<'source>>),
    /// The receiver is the first argument.
    Method(Name<'source>, Vec<Expr<'source>>),
    Tuple(Vec<Expr<'source>>),
    Struct(Name<'source>, Vec<(Name<'source>, Expr<'source>)>),
    Array(Vec<Expr<'source>>),
    Repeat(Child<'source>, Child<'source>),
    /// The name is a number for a field of a tuple.
    Field(Child<'source>, Name<'source>),
    Index(Child<'source>, Child<'source>),
    Range {
        start: Option<Child<'source>>,
        end: Option<Child<'source>>,
        is_inclusive: bool,
    },
    Negate(Child<'source>),
    Not(Child<'source>),
    Arithmetic(Child<'source>, Vec<(Operator, Span, Expr<'source>)>),
    Power(Child<'source>, Child<'source>),
    Compare(Comparison, Child<'source>, Child<'source>),
    And(Vec<Expr<'source>>),
    Or(Vec<Expr<'source>>),
    Block(Vec<Statement<'source>>, Option<Child<'source>>),
    If(Vec<(Expr<'source>, Expr<'source>)>, Option<Child<'source>>),
    Match(Child<'source>, Vec<Arm<'source>>),
    For(Box<Pattern<'source>>, Child<'source>, Child<'source>),
    While(Child<'source>, Child<'source>),
    Loop(Child<'source>),
    Break,
    Continue,
    Return(Option<Child<'source>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    /// Never of ints.
    Divide,
    /// Only of ints.
    Remainder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Debug)]
pub struct Closure<'source> {
    pub parameters: Vec<Parameter<'source>>,
    pub result: Option<Type<'source>>,
    pub body: Expr<'source>,
}

#[derive(Debug)]
pub struct Arm<'source> {
    pub pattern: Pattern<'source>,
    pub guard: Option<Expr<'source>>,
    pub body: Expr<'source>,
}

#[derive(Debug)]
pub enum Statement<'source> {
    Let { pattern: Pattern<'source>, ty: Option<Box<Type<'source>>>, value: Expr<'source> },
    Assign { target: Expr<'source>, operator: Option<(Operator, Span)>, value: Expr<'source> },
    Expr(Expr<'source>),
}

#[derive(Debug)]
pub struct Pattern<'source> {
    pub kind: PatternKind<'source>,
    pub span: Span,
}

#[derive(Debug)]
pub enum PatternKind<'source> {
    Wildcard,
    /// A new local, or in a `match` a constructor without fields.
    Name {
        text: &'source str,
        is_mutable: bool,
    },
    Int(i64),
    Bool(bool),
    Tuple(Vec<Pattern<'source>>),
    Variant(Box<Path<'source>>, Vec<Pattern<'source>>),
    Struct {
        name: Name<'source>,
        fields: Vec<(Name<'source>, Pattern<'source>)>,
        has_rest: bool,
    },
    Array(Vec<Pattern<'source>>),
    Or(Vec<Pattern<'source>>),
}

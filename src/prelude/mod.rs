//! The prelude, written in the language itself.

pub const SOURCE: &str = "\
enum List<T> { Nil, Cons(T, List<T>) }
enum Option<T> { None, Some(T) }
";

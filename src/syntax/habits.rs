//! What to write in place of the syntax of Rust, Python and MATLAB that the language lacks.

use super::lexer::Token;
use super::parser::Parser;

const FUNCTION: &str = "a function is written `fn f(x: real) -> real { ... }`";
const CLOSURE: &str = "a closure is written `|x| x * x`";
const COMMENT: &str = "a comment starts with `//`";
const BRACES: &str = "a block goes in braces: `if c { ... } else { ... }`, `for i in 0..n { ... }`";
const IMPORT: &str = "the prelude is always in scope; for a file of your own, write `mod name;` among the items";
const NO_REFERENCES: &str = "there are no references: remove it, since passing an array or a struct copies nothing";

/// The mend for an unexpected token, if it or its neighbours show a habit.
pub fn advice(parser: &Parser) -> Option<&'static str> {
    // A word such as `def` parses as a name, so the error comes one token late.
    let previous = (parser.token_at(-1) == Token::Name).then(|| parser.text_at(-1));
    previous.and_then(word).or_else(|| word(parser.text_at(0))).or_else(|| symbol(parser))
}

fn word(text: &str) -> Option<&'static str> {
    Some(match text {
        "def" | "function" | "func" => FUNCTION,
        "lambda" => CLOSURE,
        "elif" | "elseif" => "write `else if`",
        "and" => "write `&&`",
        "or" => "write `||`",
        "not" => "write `!`",
        "mod" => "the remainder of ints is `a % b`",
        "as" => "convert with `real(n)` or `int(x)`",
        "then" | "do" | "endif" | "endfor" => BRACES,
        "var" | "val" | "auto" | "double" | "float" => "a local is declared with `let x = ...;` or `let mut x = ...;`",
        "import" | "use" => IMPORT,
        "pub" => "remove `pub`: every item is visible",
        "static" => "write `const G: real = 9.81;`",
        "impl" | "trait" | "self" => "write a plain function: `fn area(s: Shape) -> real` can be called as `s.area()`",
        "class" => "write `struct P { x: real, y: real }` and plain functions",
        "where" => "there are no traits or bounds; a function's type is `fn(real) -> real`",
        "ref" => NO_REFERENCES,
        "switch" | "case" => "write `match n { 0 => a, _ => b }`",
        "assert" => "write `assert(condition, \"message\");`",
        _ => return None,
    })
}

fn symbol(parser: &Parser) -> Option<&'static str> {
    let (previous, text, next) = (parser.text_at(-1), parser.text_at(0), parser.text_at(1));
    let after_operand = !parser.starts_line(0)
        && matches!(
            parser.token_at(-1),
            Token::Name | Token::Integer | Token::Real | Token::CloseParen | Token::CloseBracket
        );
    Some(match (previous, text) {
        (_, "**" | ".^") => "a power is written `x^2`; for each element, `map(xs, |x| x^2)`",
        (_, ".*" | "./") => "`*` and `/` already work element by element; the matrix product is `matmul(a, b)`",
        (_, "~=") => "write `!=`",
        (_, "~") => "write `!`",
        (_, "===") => "write `==`",
        (_, ":=") => "write `let x = ...;`",
        (_, "++") => "write `i += 1`",
        (_, "^=") => "write `x = x^2`",
        (_, "#" | "%") => COMMENT,
        (_, "@") if !after_operand => CLOSURE,
        (_, "@") => "write `matmul(a, b)`, `matvec(m, v)` or `dot(a, b)`",
        (_, "\\") => "write `solve(m, b)`",
        (_, "&") if after_operand => "write `&&`; there are no operators on bits",
        (_, "|") if after_operand => "write `||`; there are no operators on bits",
        (_, "&" | "&&" | "*") if !after_operand => NO_REFERENCES,
        ("<", "<") | (">", ">") => "there are no operators on bits: multiply, or use `div(a, b)`",
        (_, "+") => "remove the `+`",
        (_, "'") if after_operand => "write `transpose(m)` or, for a derivative, `deriv(f, x)`",
        (_, "'") => "there are no labels, lifetimes or characters; `return` leaves several loops at once",
        (_, "?") => "write `if c { a } else { b }`, or `match` on an `Option`",
        ("vec", "!") => "an array is written `[a, b, c]` or `[x; n]`",
        ("assert" | "assert_eq" | "debug_assert" | "panic" | "unreachable" | "todo", "!") => {
            "write `assert(condition, \"message\");`"
        }
        ("println" | "print" | "dbg", "!") => "`dbg(x)` prints a value",
        (_, "!") if after_operand && matches!(next, "(" | "[" | "{") => "there are no macros",
        ("::", "<") => "remove `::<...>`: type arguments are inferred",
        (_, "::") if next == "<" => "remove `::<...>`: type arguments are inferred",
        (_, "::") => IMPORT,
        (_, "=>" | "->") if after_operand && parser.token_at(-2) == Token::Equal => CLOSURE,
        (_, ":") if parser.starts_line(1) || previous == "else" => BRACES,
        (_, ":") if parser.token_at(-1) == Token::Integer => "a range is written `a..b`, or `a..=b` with its end",
        (_, "if") if after_operand => "write `if c { a } else { b }`",
        (_, "else") if after_operand => "write `if c { a } else { b }`, or use `match`",
        (_, "for") if after_operand => "write `map(xs, |x| ...)` or `build(n, |i| ...)`",
        (_, "=") if parser.token_at(-1) == Token::Name && matches!(parser.text_at(-2), "(" | ",") => {
            "arguments are given in order, without names"
        }
        (_, "²" | "³") => "a power is written `x^2`",
        (_, "×" | "·" | "⋅") => "write `*`",
        (_, "−" | "–") => "write `-`, the ASCII hyphen",
        (_, "≤" | "≥" | "≠") => "write `<=`, `>=` or `!=`",
        (_, "“" | "”") => "write `\"`, the ASCII quotation mark",
        _ => return token(parser, after_operand),
    })
}

fn token(parser: &Parser, after_operand: bool) -> Option<&'static str> {
    let text = parser.text_at(0);
    let after_number = after_operand && matches!(parser.token_at(-1), Token::Integer | Token::Real);
    Some(match parser.peek() {
        Token::MalformedNumber if ["f64", "f32", "i64", "i32", "usize"].iter().any(|suffix| text.ends_with(suffix)) => {
            "remove the suffix: a literal is an `int` or a `real` as its use demands"
        }
        Token::MalformedNumber => "a number is written `12`, `1.5` or `1e-3`, and a product needs its `*`: `2 * x`",
        Token::Name if after_number => "a product needs its `*`: `2 * x`",
        Token::UnclosedComment => "close it with `*/`; comments nest",
        Token::Stray if text.starts_with(char::is_whitespace) => "this is not a plain space: type it again",
        _ => return None,
    })
}

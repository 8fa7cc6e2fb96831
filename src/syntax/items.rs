//! The grammar of items and types.

use super::ast::{Alias, Closure, Definition, Function, Generic, Module, Name, Parameter, Shape, Type, TypeKind};
use super::lexer::Token;
use super::parser::Parser;
use crate::error::Outcome;

impl<'source> Parser<'source> {
    pub fn module(&mut self) -> Outcome<Module<'source>> {
        let mut module = Module::default();
        loop {
            match self.peek() {
                Token::End => return Ok(module),
                Token::Fn => module.functions.push(self.function()?),
                Token::Hash if self.token_at(1) == Token::OpenBracket => module.functions.push(self.function()?),
                Token::Name if self.in_prelude || self.text_at(0) == "extern" => {
                    module.functions.push(self.function()?)
                }
                Token::Name if self.text_at(0) == "mod" => module.modules.push(self.module_declaration()?),
                Token::Name if self.text_at(0) == "use" => module.uses.extend(self.uses()?),
                Token::Const => module.functions.push(self.constant()?),
                Token::Struct | Token::Enum => module.definitions.push(self.definition()?),
                Token::Type => module.aliases.push(self.alias()?),
                Token::Bar | Token::BarBar => module.closure = Some(self.trailing_closure()?),
                Token::Semicolon => drop(self.advance()),
                Token::Let => {
                    let help = "outside a function, write `const NAME: real = ...;`";
                    return Err(self.error(self.span(), "`let` belongs inside a function", help));
                }
                _ => {
                    let help = "write a formula as a closure, `|x, y| x * y`, or as `fn f(x: real) -> real { ... }`";
                    return Err(self.unexpected_or("`fn`, `struct`, `enum`, `const`, `type` or a closure", help));
                }
            }
        }
    }

    fn function(&mut self) -> Outcome<Function<'source>> {
        let rules = self.after(Token::Hash, Self::attribute)?.unwrap_or_default();
        let is_bodiless =
            self.text_at(0) == if self.in_prelude { "intrinsic" } else { "extern" } && self.eat(Token::Name);
        self.expect(Token::Fn, "`fn`")?;
        let name = self.name()?;
        let generics = self.generics()?;
        self.expect(Token::OpenParen, "`(`")?;
        let parameters = self.list(Token::CloseParen, |parser| {
            let parameter = parser.parameter()?;
            if parameter.ty.is_none() {
                let help = "a function's parameters have their types written out, as in `x: real` or `xs: [real]`";
                return Err(parser.unexpected_or("`:` and the parameter's type", help));
            }
            Ok(parameter)
        })?;
        let result = self.after(Token::Arrow, Self::ty)?;
        let body = match self.peek() {
            Token::Semicolon if is_bodiless && self.eat(Token::Semicolon) => None,
            Token::OpenBrace if !is_bodiless => Some(self.block()?),
            _ if is_bodiless => return Err(self.unexpected_or("`;`", "the host supplies the body of an `extern fn`")),
            _ => {
                let help = "a function is written `fn f(x: real) -> real { ... }`";
                return Err(self.error(self.span(), &self.unexpected("`{`").message, help));
            }
        };
        Ok(Function { name, is_constant: false, generics, parameters, result, body, rules })
    }

    fn attribute(&mut self) -> Outcome<Vec<Name<'source>>> {
        self.expect(Token::OpenBracket, "`[`")?;
        let name = self.name()?;
        if name.text != "derivative" {
            let help = "remove it: every type can already be copied and differentiated";
            return Err(self.error(name.span, "the only attribute is `#[derivative(rule)]`", help));
        }
        self.expect(Token::OpenParen, "`(`")?;
        let mut rules = vec![self.item_name()?];
        if self.eat(Token::Comma) && self.in_prelude {
            rules.push(self.name()?);
        }
        self.expect(Token::CloseParen, "`)`")?;
        self.expect(Token::CloseBracket, "`]`")?;
        Ok(rules)
    }

    pub fn parameter(&mut self) -> Outcome<Parameter<'source>> {
        let attributes = self.parameter_attributes()?;
        let is_data = self.text_at(0) == "data"
            && matches!(self.token_at(1), Token::Name | Token::Mut | Token::Underscore)
            && self.eat(Token::Name);
        Ok(Parameter { attributes, is_data, pattern: self.single_pattern()?, ty: self.after(Token::Colon, Self::ty)? })
    }

    fn generics(&mut self) -> Outcome<Vec<Generic<'source>>> {
        let generic = |parser: &mut Self| {
            let name = parser.name()?;
            if parser.peek() == Token::Colon && !parser.in_prelude {
                let help = "write `<T>` alone, which allows arithmetic; a function's type is `fn(real) -> real`";
                return Err(parser.error(parser.span(), "there are no traits or bounds", help));
            }
            Ok(Generic { name, bound: parser.after(Token::Colon, Self::name)? })
        };
        Ok(self.after(Token::Less, |parser| parser.list(Token::Greater, generic))?.unwrap_or_default())
    }

    fn constant(&mut self) -> Outcome<Function<'source>> {
        self.advance();
        let name = self.name()?;
        if !self.eat(Token::Colon) {
            return Err(self.unexpected_or("`:` and the constant's type", "write `const G: real = 9.81;`"));
        }
        let result = Some(self.ty()?);
        self.expect(Token::Equal, "`=`")?;
        let body = Some(self.expression()?);
        self.semicolon()?;
        Ok(Function { name, is_constant: true, generics: vec![], parameters: vec![], result, body, rules: vec![] })
    }

    fn trailing_closure(&mut self) -> Outcome<Function<'source>> {
        let name = Name { text: "main", span: self.span() };
        let Closure { parameters, result, body } = self.closure()?;
        self.eat(Token::Semicolon);
        if self.peek() != Token::End {
            let help = "a closure that is the entry comes last, and its body is one expression or a block in braces";
            return Err(self.unexpected_or("an operator or the end of the source", help));
        }
        Ok(Function { name, is_constant: false, generics: vec![], parameters, result, body: Some(body), rules: vec![] })
    }

    fn definition(&mut self) -> Outcome<Definition<'source>> {
        let is_struct = self.advance().text == "struct";
        let (name, generics) = (self.name()?, self.generics()?);
        if !self.eat(Token::OpenBrace) {
            let help = "write `struct P { x: real, y: real }` or `enum E { A, B(real) }`";
            return Err(self.unexpected_or("`{`", help));
        }
        let shape = if is_struct {
            Shape::Struct(self.list(Token::CloseBrace, |parser| {
                let name = parser.name()?;
                parser.expect(Token::Colon, "`:` and the field's type")?;
                Ok((name, parser.ty()?))
            })?)
        } else {
            Shape::Enum(self.list(Token::CloseBrace, Self::variant)?)
        };
        Ok(Definition { name, generics, shape })
    }

    fn variant(&mut self) -> Outcome<(Name<'source>, Vec<Type<'source>>)> {
        let name = self.name()?;
        if self.peek() == Token::OpenBrace {
            let help = "list their types, as in `Circle(real)`, or hold a struct";
            return Err(self.error(self.span(), "the fields of a constructor have no names", help));
        }
        let fields = self.after(Token::OpenParen, |parser| parser.list(Token::CloseParen, Self::ty))?;
        Ok((name, fields.unwrap_or_default()))
    }

    fn alias(&mut self) -> Outcome<Alias<'source>> {
        self.advance();
        let (name, generics) = (self.name()?, self.generics()?);
        self.expect(Token::Equal, "`=`")?;
        let ty = self.ty()?;
        self.semicolon()?;
        Ok(Alias { name, generics, ty })
    }

    pub fn ty(&mut self) -> Outcome<Type<'source>> {
        let start = self.span();
        let kind = self.nested(Self::type_kind)?;
        Ok(Type { kind, span: self.since(start) })
    }

    fn type_kind(&mut self) -> Outcome<TypeKind<'source>> {
        let start = self.span();
        if self.eat(Token::OpenParen) {
            Ok(self.group(Self::ty, |items| Type { kind: TypeKind::Tuple(items), span: start })?.kind)
        } else if self.eat(Token::OpenBracket) {
            let element = self.ty()?;
            if self.peek() == Token::Semicolon {
                let help = "write `[real]`; a short array of known length still costs what a tuple does";
                return Err(self.error(self.span(), "an array's length is not part of its type", help));
            }
            self.expect(Token::CloseBracket, "`]`")?;
            Ok(TypeKind::Array(Box::new(element)))
        } else if self.eat(Token::Fn) {
            self.expect(Token::OpenParen, "`(`")?;
            let parameters = self.list(Token::CloseParen, Self::ty)?;
            Ok(TypeKind::Function(parameters, self.after(Token::Arrow, Self::ty)?.map(Box::new)))
        } else if matches!(self.text_at(0), "impl" | "dyn") && self.token_at(1) == Token::Name {
            Err(self.error(start, "there are no traits", "the type of any function or closure is `fn(A, B) -> C`"))
        } else {
            let name = match self.peek() {
                Token::Underscore => self.advance(),
                Token::Name => self.item_name()?,
                _ => return Err(self.unexpected("a type")),
            };
            if matches!(self.peek(), Token::OpenBracket | Token::Dot) {
                let help = "an array of reals is `[real]`, and a matrix is `[[real]]`";
                return Err(self.error(name.span.to(self.span()), "this is not a type", help));
            }
            let arguments = self.after(Token::Less, |parser| parser.list(Token::Greater, Self::ty))?;
            Ok(TypeKind::Named(name, arguments.unwrap_or_default()))
        }
    }
}

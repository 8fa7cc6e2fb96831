//! The grammar of blocks, statements and control flow.

use super::ast::{Arm, Expr, ExprKind, Operator, Statement};
use super::lexer::Token;
use super::parser::Parser;
use crate::error::Outcome;
use crate::source::Span;

impl<'source> Parser<'source> {
    pub fn block(&mut self) -> Outcome<Expr<'source>> {
        let start = self.expect(Token::OpenBrace, "`{`")?.span;
        let kind = self.with_structs(true, Self::statements)?;
        Ok(Expr { kind, span: self.since(start) })
    }

    fn statements(&mut self) -> Outcome<ExprKind<'source>> {
        let mut statements = Vec::new();
        while !self.eat(Token::CloseBrace) {
            match self.peek() {
                Token::Semicolon => drop(self.advance()),
                Token::Let => statements.push(self.let_statement()?),
                Token::End => return Err(self.unexpected("`}`")),
                Token::Fn | Token::Struct | Token::Enum | Token::Const => {
                    let help = "move it to the top level; inside a function, `let f = |x| ...;` works";
                    return Err(self.error(self.span(), "an item cannot be inside a function", help));
                }
                _ => {
                    let (statement, is_complete) = self.expression_or_assignment()?;
                    match statement {
                        Statement::Expr(result) if self.eat(Token::CloseBrace) => {
                            return Ok(ExprKind::Block(statements, Some(Box::new(result))));
                        }
                        _ if is_complete || matches!(self.peek(), Token::CloseBrace | Token::End) => {}
                        _ => self.semicolon()?,
                    }
                    statements.push(statement);
                }
            }
        }
        Ok(ExprKind::Block(statements, None))
    }

    pub fn semicolon(&mut self) -> Outcome<()> {
        if self.eat(Token::Semicolon) {
            return Ok(());
        }
        let error = self.unexpected("`;`");
        if error.help.is_none() && (self.starts_line(0) || matches!(self.peek(), Token::CloseBrace | Token::Let)) {
            let last = self.span_at(-1);
            return Err(error.at(Span { start: last.end, ..last }).help("end the statement with `;`"));
        }
        Err(error)
    }

    fn let_statement(&mut self) -> Outcome<Statement<'source>> {
        self.advance();
        let pattern = self.pattern()?;
        let ty = self.after(Token::Colon, Self::ty)?.map(Box::new);
        if !self.eat(Token::Equal) {
            let help = match self.peek() {
                Token::Comma => "put the names in parentheses: `let (a, b) = ...;`",
                _ => "a local gets its value at once: `let x = if c { a } else { b };`",
            };
            return Err(self.unexpected_or("`=`", help));
        }
        let value = self.expression()?;
        self.semicolon()?;
        Ok(Statement::Let { pattern, ty, value })
    }

    /// Also says whether it is complete without a `;` or `,`, as a block or a loop is.
    fn expression_or_assignment(&mut self) -> Outcome<(Statement<'source>, bool)> {
        if !self.at_block_like() {
            let first = self.expression()?;
            return Ok((self.assignment_to(first)?, false));
        }
        self.nested(Self::block_statement)
    }

    fn block_statement(&mut self) -> Outcome<(Statement<'source>, bool)> {
        let block = self.primary()?;
        // What could start the next statement or arm does, as in Rust. Any other operator continues this one.
        if self.at_expression() || self.peek() == Token::CloseBrace {
            return Ok((Statement::Expr(block), true));
        }
        let span = block.span;
        let operand = self.power(block)?;
        let whole = self.binary(operand, 0)?;
        let is_complete = whole.span == span;
        Ok((Statement::Expr(whole), is_complete))
    }

    /// Parses the rest of an assignment, if one follows.
    fn assignment_to(&mut self, target: Expr<'source>) -> Outcome<Statement<'source>> {
        let operator = match self.peek() {
            Token::Equal => None,
            Token::PlusEqual => Some(Operator::Add),
            Token::MinusEqual => Some(Operator::Subtract),
            Token::StarEqual => Some(Operator::Multiply),
            Token::SlashEqual => Some(Operator::Divide),
            Token::PercentEqual => Some(Operator::Remainder),
            _ => return Ok(Statement::Expr(target)),
        };
        let span = self.advance().span;
        let operator = operator.map(|operator| (operator, span));
        Ok(Statement::Assign { target, operator, value: self.expression()? })
    }

    pub fn at_block_like(&self) -> bool {
        matches!(self.peek(), Token::OpenBrace | Token::If | Token::Match | Token::For | Token::While | Token::Loop)
    }

    pub fn block_like(&mut self) -> Outcome<ExprKind<'source>> {
        if self.peek() == Token::OpenBrace {
            return Ok(self.block()?.kind);
        }
        Ok(match self.advance().text {
            "if" => self.branches()?,
            "match" => self.arms()?,
            "while" => ExprKind::While(Box::new(self.head()?), Box::new(self.block()?)),
            "loop" => ExprKind::Loop(Box::new(self.block()?)),
            _ => {
                let pattern = self.pattern()?;
                if !self.eat(Token::In) {
                    return Err(self.unexpected_or("`in`", "write `for i in 0..n { ... }` or `for x in xs { ... }`"));
                }
                ExprKind::For(Box::new(pattern), Box::new(self.head()?), Box::new(self.block()?))
            }
        })
    }

    /// The expression between a keyword and its `{`.
    fn head(&mut self) -> Outcome<Expr<'source>> {
        if self.peek() == Token::Let {
            let help = "use `match value { Some(x) => ..., _ => ... }`";
            let message = format!("there is no `{} let`", self.text_at(-1));
            return Err(self.error(self.span_at(-1).to(self.span()), &message, help));
        }
        let head = self.with_structs(false, Self::expression)?;
        if self.peek() == Token::Equal {
            return Err(self.error(self.span(), "expected `{`, found `=`", "compare with `==`"));
        }
        if self.peek() != Token::OpenBrace {
            return Err(self.unexpected_or("`{`", "the body goes in braces, even if it is one statement"));
        }
        Ok(head)
    }

    fn branches(&mut self) -> Outcome<ExprKind<'source>> {
        let mut branches = Vec::new();
        loop {
            branches.push((self.head()?, self.block()?));
            if matches!(self.text_at(0), "elif" | "elseif") {
                return Err(self.unexpected("`else`"));
            }
            if !self.eat(Token::Else) {
                return Ok(ExprKind::If(branches, None));
            }
            if !self.eat(Token::If) {
                return Ok(ExprKind::If(branches, Some(Box::new(self.block()?))));
            }
        }
    }

    fn arms(&mut self) -> Outcome<ExprKind<'source>> {
        let scrutinee = Box::new(self.head()?);
        self.advance();
        let mut arms = Vec::new();
        while !self.eat(Token::CloseBrace) {
            arms.push(self.with_structs(true, Self::arm)?);
        }
        Ok(ExprKind::Match(scrutinee, arms))
    }

    fn arm(&mut self) -> Outcome<Arm<'source>> {
        let pattern = self.pattern()?;
        let guard = self.after(Token::If, Self::expression)?;
        if !self.eat(Token::FatArrow) {
            return Err(self.unexpected_or("`=>`", "an arm is written `pattern => value,`"));
        }
        let start = self.span();
        let (body, is_complete) = self.expression_or_assignment()?;
        let body = self.as_expression(body, start);
        if !self.eat(Token::Comma) && !is_complete && self.peek() != Token::CloseBrace {
            return Err(self.unexpected_or("`,` or `}`", "separate the arms with commas"));
        }
        Ok(Arm { pattern, guard, body })
    }

    /// The body of a closure, which like that of an arm may be an assignment without braces.
    pub fn closure_body(&mut self) -> Outcome<Expr<'source>> {
        let start = self.span();
        let first = self.expression()?;
        let body = self.assignment_to(first)?;
        Ok(self.as_expression(body, start))
    }

    fn as_expression(&self, statement: Statement<'source>, start: Span) -> Expr<'source> {
        match statement {
            Statement::Expr(expr) => expr,
            assignment => Expr { kind: ExprKind::Block(vec![assignment], None), span: self.since(start) },
        }
    }
}

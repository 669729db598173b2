//! The arithmetic that exporters write in the name of a dimension, as in `past + 1` or `floor(height/14)`.

/// Far more than exporters nest, and little for a 1 MiB stack.
const DEEPEST: usize = 64;
/// Bounds the depth of a chain such as `a + b + …`, which grows without nesting.
const MOST_TOKENS: usize = 512;
const LARGEST_SOLUTION: usize = 1 << 28;

#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    Number(f64),
    Variable(String),
    Apply(Function, Vec<Expression>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Modulo,
    Power,
    Floor,
    Ceil,
    Truncate,
    Min,
    Max,
    Identity,
}

impl Function {
    /// By its name in SymPy, or in PyTorch's additions to it.
    fn named(name: &str) -> Option<Self> {
        Some(match name.to_lowercase().as_str() {
            "floor" | "floortoint" => Self::Floor,
            "ceil" | "ceiling" | "ceiltoint" => Self::Ceil,
            "int" | "trunc" | "trunctoint" => Self::Truncate,
            "inttruediv" | "floattruediv" => Self::Divide,
            "floordiv" | "cleandiv" => Self::FloorDivide,
            "mod" | "pythonmod" => Self::Modulo,
            "min" => Self::Min,
            "max" => Self::Max,
            "tofloat" => Self::Identity,
            _ => return None,
        })
    }

    fn apply(self, arguments: &[f64]) -> Option<f64> {
        Some(match (self, arguments) {
            (Self::Add, [a, b]) => a + b,
            (Self::Subtract, [a, b]) => a - b,
            (Self::Multiply, [a, b]) => a * b,
            (Self::Divide, [a, b]) => a / b,
            (Self::FloorDivide, [a, b]) => (a / b).floor(),
            (Self::Modulo, [a, b]) => a - b * (a / b).floor(),
            (Self::Power, [a, b]) => a.powf(*b),
            (Self::Floor, [a]) => a.floor(),
            (Self::Ceil, [a]) => a.ceil(),
            (Self::Truncate, [a]) => a.trunc(),
            (Self::Identity, [a]) => *a,
            (Self::Min, all) => all.iter().copied().reduce(f64::min)?,
            (Self::Max, all) => all.iter().copied().reduce(f64::max)?,
            _ => return None,
        })
    }
}

impl Expression {
    /// `None` for a name that is no arithmetic, such as `batch size`.
    pub fn parse(text: &str) -> Option<Self> {
        let tokens = tokens(text)?;
        let mut parser = Parser {
            rest: &tokens,
            depth: 0,
        };
        let expression = parser.sum()?;
        parser.rest.is_empty().then_some(expression)
    }

    pub fn variables(&self) -> Vec<&str> {
        match self {
            Self::Number(_) => Vec::new(),
            Self::Variable(name) => vec![name],
            Self::Apply(_, arguments) => arguments.iter().flat_map(Self::variables).collect(),
        }
    }

    /// `None` unless it comes to a size.
    pub fn size(&self, size_of: &dyn Fn(&str) -> usize) -> Option<usize> {
        let number = self.evaluate(size_of)?;
        let is_size = (0.0..=f64::from(i32::MAX)).contains(&number);
        is_size.then_some(number as usize)
    }

    /// The least value of one variable at which it comes to `size`, if it grows with that variable.
    pub fn solve(
        &self,
        unknown: &str,
        size: usize,
        size_of: &dyn Fn(&str) -> usize,
    ) -> Option<usize> {
        let at = |value| {
            self.evaluate(&|name| {
                if name == unknown {
                    value
                } else {
                    size_of(name)
                }
            })
        };
        let (mut low, mut high) = (0, LARGEST_SOLUTION);
        while low < high {
            let middle = usize::midpoint(low, high);
            if at(middle)? < size as f64 {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        (at(low)?.floor() == size as f64).then_some(low)
    }

    fn evaluate(&self, size_of: &dyn Fn(&str) -> usize) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Variable(name) => Some(size_of(name) as f64),
            Self::Apply(function, arguments) => {
                let numbers = arguments.iter().map(|argument| argument.evaluate(size_of));
                function.apply(&numbers.collect::<Option<Vec<_>>>()?)
            }
        }
    }
}

fn is_word_part(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '.')
}

fn tokens(text: &str) -> Option<Vec<&str>> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let len = if is_word_part(first) {
            rest.find(|next| !is_word_part(next)).unwrap_or(rest.len())
        } else if rest.starts_with("//") || rest.starts_with("**") {
            2
        } else {
            first.len_utf8()
        };
        if tokens.len() == MOST_TOKENS {
            return None;
        }
        tokens.push(&rest[..len]);
        rest = rest[len..].trim_start();
    }
    Some(tokens)
}

/// Has Python's precedence.
struct Parser<'a> {
    rest: &'a [&'a str],
    depth: usize,
}

type Rule<'a> = fn(&mut Parser<'a>) -> Option<Expression>;

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        let is_next = self.rest.first() == Some(&token);
        self.rest = &self.rest[usize::from(is_next)..];
        is_next
    }

    fn chain(&mut self, operators: &[(&str, Function)], operand: Rule<'a>) -> Option<Expression> {
        let mut left = operand(self)?;
        while let Some(&(_, function)) = operators.iter().find(|(sign, _)| self.eat(sign)) {
            left = Expression::Apply(function, vec![left, operand(self)?]);
        }
        Some(left)
    }

    fn nested(&mut self, rule: Rule<'a>) -> Option<Expression> {
        if self.depth == DEEPEST {
            return None;
        }
        self.depth += 1;
        let expression = rule(self);
        self.depth -= 1;
        expression
    }

    fn sum(&mut self) -> Option<Expression> {
        let operators = [("+", Function::Add), ("-", Function::Subtract)];
        self.chain(&operators, Self::product)
    }

    fn product(&mut self) -> Option<Expression> {
        let operators = [
            ("*", Function::Multiply),
            ("/", Function::Divide),
            ("//", Function::FloorDivide),
            ("%", Function::Modulo),
        ];
        self.chain(&operators, Self::factor)
    }

    fn factor(&mut self) -> Option<Expression> {
        let (function, left) = if self.eat("-") {
            (Function::Subtract, Expression::Number(0.0))
        } else {
            let base = self.atom()?;
            if !self.eat("**") {
                return Some(base);
            }
            (Function::Power, base)
        };
        let right = self.nested(Self::factor)?;
        Some(Expression::Apply(function, vec![left, right]))
    }

    fn atom(&mut self) -> Option<Expression> {
        if self.eat("(") {
            let inner = self.nested(Self::sum)?;
            return self.eat(")").then_some(inner);
        }
        let word = *self.rest.split_off_first()?;
        if word.starts_with(|first: char| first.is_ascii_digit()) {
            return word.parse().ok().map(Expression::Number);
        }
        if !word.starts_with(is_word_part) {
            return None;
        }
        if !self.eat("(") {
            return Some(Expression::Variable(word.into()));
        }
        let function = Function::named(word)?;
        let mut arguments = vec![self.nested(Self::sum)?];
        while self.eat(",") {
            arguments.push(self.nested(Self::sum)?);
        }
        self.eat(")")
            .then_some(Expression::Apply(function, arguments))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size(text: &str) -> Option<usize> {
        Expression::parse(text)?.size(&|name| if name == "h" { 100 } else { 7 })
    }

    #[test]
    fn exporters_arithmetic_is_evaluated() {
        let cases = [
            ("past_sequence_length + 1", 8),
            ("2*n", 14),
            ("floor(h/14)*floor(h/14) + 1", 50),
            ("( ( h - 10 ) // 5 + 1 - 3 ) // 2 + 1", 9),
            ("h - n - 3", 90),
            ("-n**2 + h", 51),
            ("Max(1, CeilToInt(IntTrueDiv(h, n)))", 15),
            ("Mod(-h, n) + h % n", 7),
            ("p2o.DynamicDimension.0", 7),
            ("1", 1),
        ];
        for (text, expected) in cases {
            assert_eq!(size(text), Some(expected), "{text}");
        }
    }

    #[test]
    fn other_names_and_impossible_sizes_give_nothing() {
        let (deep, long) = ("(".repeat(100_000), "n+".repeat(100_000) + "n");
        let names = ["batch size", "?", "n +", "f(n)", "(n", "3d", &deep, &long];
        for text in names.into_iter().chain(["n - h", "h / 0", "h**h"]) {
            assert_eq!(size(text), None, "{text:.20}");
        }
    }
}

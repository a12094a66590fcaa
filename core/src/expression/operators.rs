//! The binary operators: their precedence, their types and their results.

use globset::GlobBuilder;

use super::Parsed;
use super::tree::{Bytes, CHAR, Cause, INT, LONG, Number, Place, Typed, UNSIGNED_LONG};
use crate::Integer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Binary {
    Or,
    And,
    BitOr,
    BitXor,
    BitAnd,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Glob,
    ShiftLeft,
    ShiftRight,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    /// From an index to an offset, which must not wrap around.
    Scale,
}

/// Each with its precedence. One that starts another comes after it.
pub(super) const OPERATORS: [(&str, Binary, u8); 19] = {
    use Binary::*;
    [
        ("||", Or, 1),
        ("&&", And, 2),
        ("|", BitOr, 3),
        ("^", BitXor, 4),
        ("&", BitAnd, 5),
        ("==", Equal, 6),
        ("!=", Unequal, 6),
        ("<<", ShiftLeft, 8),
        (">>", ShiftRight, 8),
        ("<=", AtMost, 7),
        (">=", AtLeast, 7),
        ("<", Less, 7),
        (">", Greater, 7),
        ("~", Glob, 7),
        ("+", Add, 9),
        ("-", Subtract, 9),
        ("*", Multiply, 10),
        ("/", Divide, 10),
        ("%", Remainder, 10),
    ]
};

/// All arithmetic has 64 bits, and is signed unless an operand needs them all.
pub(super) fn widened(types: &[Integer]) -> Integer {
    if types.iter().any(|one| one.size == 8 && !one.signed) { UNSIGNED_LONG } else { LONG }
}

impl Binary {
    /// The result, if the right operand is not needed for it.
    #[inline]
    pub(super) fn decided_by(self, left: u64) -> Option<u64> {
        match (self, left) {
            (Self::Or, 1..) => Some(1),
            (Self::And, 0) => Some(0),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn apply(self, left: u64, right: u64, is_signed: bool) -> Result<u64, Cause> {
        use Binary::*;
        let (a, b) = (left.cast_signed(), right.cast_signed());
        let order = if is_signed { a.cmp(&b) } else { left.cmp(&right) };
        Ok(match self {
            Divide | Remainder if right == 0 => return Err(Cause::Division),
            ShiftLeft | ShiftRight if right > 63 => return Err(Cause::Shift),
            Or => (left | right != 0).into(),
            And => (left != 0 && right != 0).into(),
            BitOr => left | right,
            BitXor => left ^ right,
            BitAnd => left & right,
            Equal | Glob => order.is_eq().into(),
            Unequal => order.is_ne().into(),
            Less => order.is_lt().into(),
            AtMost => order.is_le().into(),
            Greater => order.is_gt().into(),
            AtLeast => order.is_ge().into(),
            ShiftLeft => left << right,
            ShiftRight if is_signed => (a >> right).cast_unsigned(),
            ShiftRight => left >> right,
            Add => left.wrapping_add(right),
            Subtract => left.wrapping_sub(right),
            Multiply => left.wrapping_mul(right),
            Scale => left.saturating_mul(right),
            Divide if is_signed => a.wrapping_div(b).cast_unsigned(),
            Divide => left / right,
            Remainder if is_signed => a.wrapping_rem(b).cast_unsigned(),
            Remainder => left % right,
        })
    }

    fn gives_truth(self) -> bool {
        use Binary::*;
        matches!(self, Or | And | Equal | Unequal | Less | AtMost | Greater | AtLeast)
    }

    /// Checks the operands' types. What is constant is worked out now, and so are its faults.
    pub(super) fn join(self, left: Typed, right: Typed, at: usize) -> Parsed<Typed> {
        use Binary::*;
        let number = |number, integer| Ok(Typed::Number(number, integer));
        match (self, left, right) {
            (Glob, Typed::Text(text), Typed::Text(Bytes::Constant(pattern))) => {
                let pattern =
                    String::from_utf8_lossy(pattern.strip_suffix(&[0]).unwrap_or(&pattern));
                let glob = GlobBuilder::new(&pattern).backslash_escape(true).build();
                let glob = glob.map_err(|error| (at, error.to_string()))?.compile_matcher();
                number(Number::Matches(Box::new((text, glob))), INT)
            }
            (Glob, ..) => {
                Err((at, "~ needs text on its left, and a pattern in quotes on its right".into()))
            }
            (Equal | Unequal, Typed::Text(left), Typed::Text(right)) => {
                let order = Number::Order(Box::new(([left, right], Number::Constant(u64::MAX))));
                self.join(Typed::Number(order, INT), Typed::Number(Number::Constant(0), INT), at)
            }
            (Add, Typed::Text(bytes), Typed::Number(count, _)) => {
                Ok(Typed::Text(after(bytes, CHAR, count, at)))
            }
            (Add, Typed::Array(bytes, element), Typed::Number(count, _)) => {
                Ok(Typed::Array(after(bytes, element, count, at), element))
            }
            (_, Typed::Number(left, left_type), Typed::Number(right, right_type)) => {
                let is_shift = matches!(self, ShiftLeft | ShiftRight);
                let operands = widened(&[left_type, if is_shift { LONG } else { right_type }]);
                let result = if self.gives_truth() { INT } else { operands };
                let apply = |left, right| {
                    self.apply(left, right, operands.signed)
                        .map_err(|cause| (at, cause.words().into()))
                };
                if let Number::Constant(right) = right {
                    apply(1, right)?;
                    if let Number::Constant(left) = left {
                        return number(Number::Constant(apply(left, right)?), result);
                    }
                }
                number(
                    Number::Binary(self, operands.signed, Box::new([left, right]), at as Place),
                    result,
                )
            }
            (Equal | Unequal, ..) => {
                Err((at, "this compares text or an array with a number".into()))
            }
            _ => Err((at, "this needs a number on each side".into())),
        }
    }
}

/// Without the first `count` elements.
fn after(bytes: Bytes, element: Integer, count: Number, at: usize) -> Bytes {
    let operands = Box::new([count, Number::Constant(element.size.into())]);
    let start = Number::Binary(Binary::Scale, false, operands, at as Place);
    Bytes::After(Box::new((bytes, start)), at as Place)
}

//! The inner loop of vector search.

use rten_simd::{Isa, SimdOp};

/// The dot product of a stored vector, whose bytes are signed, and a question's vector.
pub fn dot(stored: &[u8], question: &[i16]) -> i32 {
    Dot(stored, question).dispatch()
}

/// `dispatch` compiles the plain loop once for each instruction set, and picks this CPU's best.
struct Dot<'a>(&'a [u8], &'a [i16]);

impl SimdOp for Dot<'_> {
    type Output = i32;

    #[inline(always)]
    fn eval<I: Isa>(self, _: I) -> i32 {
        let mut sum = 0;
        for (&x, &y) in self.0.iter().zip(self.1) {
            sum += i32::from(x as i8) * i32::from(y);
        }
        sum
    }
}

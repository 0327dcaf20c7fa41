"""Rust's meaning. Each expected value is what rustc's own release build prints for the same code."""

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from support import run, simt

X = np.array([0, 7, -7, 2**31 - 1, -(2**31), 100], "i4")
U = np.array([0, 13, 4_000_000_000, 2**32 - 1, 211, 1024], "u4")
F = np.array([0.0, 2.5, -2.5, 0.49999997, 1e10, 300.7], "f4")

CASES = {
    "division truncates": (
        "(x / 2) as i64 * 10 + (x % 4) as i64",
        [0, 33, -33, 10737418233, -10737418240, 500],
    ),
    "euclidean division": (
        "x.div_euclid(-3) as i64 * 10 + x.rem_euclid(-3) as i64",
        [0, -19, 32, -7158278819, 7158278831, -329],
    ),
    "narrow integers wrap": ("(u as u8 * 200 + 100) as i64", [100, 140, 100, 156, 60, 100]),
    "a shift masks its count": (
        "(1u32 << u) as i64 + (x >> 1) as i64",
        [1, 8195, -3, 3221225471, -1073217536, 51],
    ),
    "casts saturate floats and wrap integers": (
        "f as u8 as i64 * 1000 + x as i8 as i64",
        [0, 2007, -7, -1, 255000, 255100],
    ),
    "usize has 64 bits": (
        "((u as usize + u as usize) / 2) as i64",
        [0, 13, 4000000000, 4294967295, 211, 1024],
    ),
    "rounding": ("(f.round() * 10.0 + f.round_ties_even()).min(9999.0) as i64", [0, 32, -32, 0, 9999, 3311]),
    "checked and saturating": (
        "x.checked_mul(3).unwrap_or(1) as i64 + u.saturating_sub(200) as i64",
        [0, 21, 3999999779, 4294967096, 12, 1124],
    ),
    "bits": (
        "(u.rotate_left(5) % 1000 + u.trailing_zeros() + u.to_be_bytes()[0] as u32) as i64",
        [32, 416, 694, 550, 752, 778],
    ),
    "a literal learns its type later": (
        """
        let mut sum = 0;
        for i in 0..u % 5 { sum += (1 << 40) + i as i64; }
        sum
        """,
        [0, 3298534883331, 0, 0, 1099511627776, 4398046511110],
    ),
    "literals learn from where paths meet": (
        """
        let mut held = 0.1;
        if x > 0 { held = f; }
        let chosen = if x > 9 { 1 } else if x > 0 { 100 } else { u as i8 };
        let mut sum = 0.25;
        sum += held;
        f32::min(sum * 100.0, 9e3) as i64 + chosen as i64
        """,
        [35, 375, 35, 76, -10, 9001],
    ),
    "slices are sorted and searched": (
        """
        let mut a = [5, 3, u % 9, 1];
        a.sort_unstable();
        a[1..].rotate_left(1);
        (a[1] * 10) as i64 + [1, 4, 6].binary_search(&(u % 9)).map_or(9, |at| at as i64)
        """,
        [39, 41, 41, 39, 41, 59],
    ),
    "a lone float is f64": (
        """
        let (a, b) = (0.1, 0.1);
        let _ = b * f;
        ((a as f64 - b as f64) * 1e12) as i64
        """,
        [-1490, -1490, -1490, -1490, -1490, -1490],
    ),
    "a generic literal stays open": (
        """
        fn pick<T>(c: bool, a: T, b: T) -> T { if c { a } else { b } }
        let v = pick(x > 0, 1, 2);
        v + u as i64
        """,
        [2, 14, 4000000002, 4294967296, 213, 1025],
    ),
    "shadowing": (
        """
        let x = x as i64;
        let x = (x, 2);
        { let x = 5; let _ = x; }
        x.0 * x.1
        """,
        [0, 14, -14, 4294967294, -4294967296, 200],
    ),
    "match": (
        "match u % 11 { 0 => 5, 1 | 2 => 6, n @ 3..=5 => n as i64 * 10, n if n > 8 => 77, _ => 1 }",
        [5, 6, 1, 30, 6, 6],
    ),
    "let chains": (
        """
        if let Some(a) = u.checked_sub(10) && a % 2 == 0 && let Some(b) = a.checked_sub(1000) {
            b as i64
        } else if x > 0 { 1 } else { 2 }
        """,
        [2, 1, 3999998990, 1, 2, 14],
    ),
    "labels": (
        """
        'rows: for i in 0..5 {
            for j in 0..5 {
                if i * 5 + j == u % 30 { return (i * 10 + j) as i64; }
                if j > i { continue 'rows; }
                if i == 4 { break 'rows; }
            }
        }
        99
        """,
        [0, 23, 20, 30, 1, 99],
    ),
    "a break's value may start like an operator": (
        """
        let (a, b) = loop { break (u % 2, 5); };
        let pair = 'found: { if x > 0 { break 'found [1, 2]; } [3, 4] };
        let sign = 'sign: loop { if x < 0 { break 'sign -1; } break *&a as i64 + 1; };
        sign * (100 * pair[0] + b)
        """,
        [305, 210, -305, 210, -305, 105],
    ),
    "loop has a value": (
        """
        let (mut n, mut steps) = (u % 50 + 1, 0);
        loop {
            if n == 1 { break steps; }
            n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
            steps += 1;
        }
        """,
        [0, 17, 0, 16, 9, 23],
    ),
    "while let": (
        """
        let (mut left, mut n) = (Some(u % 5), 0);
        while let Some(k) = left { n += k as i64 + 1; left = k.checked_sub(1); }
        n
        """,
        [1, 10, 1, 1, 3, 15],
    ),
    "a range may end at its type's maximum": (
        "(u32::MAX - u % 3..=u32::MAX).count() as i64",
        [1, 2, 2, 1, 2, 2],
    ),
    "adaptors": (
        "(0..u % 20).step_by(3).rev().filter(|i| i % 4 != 1).fold(0, |a, i| a * 20 + i as i64)",
        [0, 98460, 0, 98460, 2460, 60],
    ),
    "arrays are values": (
        """
        let a = [1, 5, 9, 13];
        let mut b = a;
        b[u as usize % 4] = 100;
        a.iter().zip(b.iter().rev()).map(|(p, q)| p * q).sum()
        """,
        [1403, 971, 1403, 203, 203, 1403],
    ),
    "slices of an array": (
        """
        fn bump(part: &mut [i64]) { for v in part.iter_mut() { *v += 1; } }
        let mut a = [0; 6];
        bump(&mut a[u as usize % 6..]);
        a.iter().fold(0, |t, v| t * 10 + v)
        """,
        [111111, 11111, 11, 111, 11111, 11],
    ),
    "references and closures change variables": (
        """
        fn add(to: &mut i64, n: u32) { *to += n as i64; }
        let (mut a, mut b) = (1, 2);
        let mut double = || b *= 2;
        for i in 0..u % 4 { add(&mut a, i); double(); }
        a * 100 + b
        """,
        [102, 104, 102, 416, 416, 102],
    ),
    "structs": (
        """
        struct Count { n: i64 }
        impl Count {
            const STEP: i64 = 3;
            fn tick(&mut self) { self.n += Self::STEP; }
        }
        let mut count = Count { n: 1 };
        for _ in 0..u % 5 { count.tick(); }
        count.n
        """,
        [1, 10, 1, 1, 4, 13],
    ),
    "a method's loop changes its receiver, and move takes a copy": (
        """
        struct Hash(i64);
        impl Hash { fn stir(&mut self, n: u32) { for i in 0..n { self.0 = self.0 * 3 + i as i64; } } }
        let mut hash = Hash(1);
        let before = move || hash.0;
        hash.stir(u % 4);
        hash.0 * 10 + before()
        """,
        [11, 31, 11, 321, 321, 11],
    ),
    "enums": (
        """
        enum Shape { Dot, Line(u32), Box { w: i32 } }
        let shape = match u % 3 { 0 => Shape::Dot, 1 => Shape::Line(u), _ => Shape::Box { w: x } };
        match shape { Shape::Dot => -1, Shape::Line(n) => n as i64, Shape::Box { w } => w as i64 }
        """,
        [-1, 13, 4000000000, -1, 211, 1024],
    ),
    "the question mark": (
        """
        fn half(n: u32) -> Option<u32> { (n % 2 == 0).then_some(n / 2) }
        fn quarter(n: u32) -> Option<u32> { half(half(n)?) }
        quarter(u).map_or(-1, |n| n as i64)
        """,
        [0, -1, 1000000000, -1, -1, 256],
    ),
    "constants are computed": (
        """
        const fn fact(n: i64) -> i64 { if n == 0 { 1 } else { n * fact(n - 1) } }
        const TABLE: [i64; 8] = {
            let (mut table, mut i) = ([0; 8], 0);
            while i < 8 { table[i] = fact(i as i64); i += 1; }
            table
        };
        TABLE[u as usize % 8]
        """,
        [1, 120, 1, 5040, 6, 1],
    ),
    "const generics are inferred": (
        """
        fn last<T: Copy, const N: usize>(a: [T; N]) -> T { a[N - 1] }
        last([1, 2, x]) as i64 + last([f]) as u8 as i64
        """,
        [0, 9, -7, 2147483647, -2147483393, 355],
    ),
    "checked and saturating powers": (
        """
        x.checked_pow(11).unwrap_or(1) as i64 + x.saturating_pow(5) as i64
        """,
        [0, 1977343550, -1977343550, 2147483648, -2147483647, 2147483648],
    ),
    "an operator's impl is chosen by both operands": (
        """
        #[derive(Clone, Copy)]
        struct V(i64);
        impl Mul<i64> for V { type Output = V; fn mul(self, s: i64) -> V { V(self.0 * s) } }
        impl Mul for V { type Output = V; fn mul(self, v: V) -> V { V(self.0 + v.0) } }
        impl Mul<V> for i64 { type Output = V; fn mul(self, v: V) -> V { V(v.0 - self) } }
        impl MulAssign for V { fn mul_assign(&mut self, v: V) { self.0 = v.0; } }
        impl MulAssign<i64> for V { fn mul_assign(&mut self, s: i64) { self.0 += s; } }
        let mut v = V(x as i64 % 10);
        v *= 1;
        ((v * 10) * (3 * v)).0
        """,
        [8, 85, -69, 85, -80, 8],
    ),
    "!= is the opposite of a type's own eq": (
        """
        struct Parity(u32);
        impl PartialEq for Parity { fn eq(&self, o: &Parity) -> bool { self.0 % 2 == o.0 % 2 } }
        (Parity(u) != Parity(2)) as i64
        """,
        [0, 1, 0, 1, 1, 0],
    ),
    "a type's own method hides a trait's": (
        """
        trait Shape { fn sides(&self) -> i64 { 0 } }
        struct Square;
        impl Shape for Square {}
        impl Square { fn sides(&self) -> i64 { 4 } }
        Square.sides()
        """,
        [4, 4, 4, 4, 4, 4],
    ),
    "from and into choose an impl by its source": (
        """
        struct W(i64);
        impl From<i32> for W { fn from(v: i32) -> W { W(v as i64 % 10) } }
        impl From<f32> for W { fn from(_: f32) -> W { W(100) } }
        impl From<W> for i64 { fn from(w: W) -> i64 { w.0 } }
        let w: W = x.into();
        let n: i64 = w.into();
        n + W::from(f).0 + i64::from(x % 2)
        """,
        [100, 108, 92, 108, 92, 100],
    ),
    "a derived clone calls its fields' own": (
        """
        struct Next(i64);
        impl Clone for Next { fn clone(&self) -> Next { Next(self.0 + 1) } }
        #[derive(Clone)]
        struct Pair(Next, (Option<Next>, i64));
        let copy = Pair(Next(x as i64 % 10), (Some(Next(100)), 1000)).clone();
        let (inner, plain) = copy.1;
        copy.0.0 + inner.unwrap().0 + plain
        """,
        [1102, 1109, 1095, 1109, 1094, 1102],
    ),
    "macros are hygienic": (
        """
        macro_rules! total {
            ($($v:expr),*) => {{ let mut u = 0; $(u += 2 * $v;)* u }};
        }
        total!(1 + 2, u as i64)
        """,
        [6, 32, 8000000006, 8589934596, 428, 2054],
    ),
}


def kernel_for(body):
    return simt(f"""
        fn value(x: i32, u: u32, f: f32) -> i64 {{ {body} }}

        #[kernel]
        fn k(x: &[i32], u: &[u32], f: &[f32], mut out: DisjointSlice<i64>) {{
            if let Some((slot, i)) = out.get_mut_indexed() {{
                let i = i.get();
                *slot = value(x[i], u[i], f[i]);
            }}
        }}
    """)


@pytest.mark.parametrize("name", CASES)
def test_code_means_what_it_does_to_rustc(name, backend):
    body, expected = CASES[name]
    out = np.zeros(len(X), "i8")
    run(kernel_for(body)[1, 32], X, U, F, out, targets=())
    assert out.tolist() == expected


def test_the_extremes_of_a_slice(backend):
    kernel = simt("""
        #[kernel]
        fn k(x: &[i32], out: &mut [i32]) {
            out[0] = *x.iter().max().unwrap();
            if let Some(&lowest) = x.iter().min() { out[1] = lowest; }
            out[2] = x[..0].iter().max().copied().unwrap_or(5);
        }
    """)
    run(kernel[1, 1], X, out := np.zeros(3, "i4"), targets=())
    assert out.tolist() == [X.max(), X.min(), 5]


@pytest.mark.parametrize("symbol", "/%")
def test_the_lowest_integer_divided_by_minus_one_panics(backend, symbol):
    kernel = kernel_for(f"(x {symbol} (u as i32 - 212)) as i64")
    with refusal(pg.KernelFault, "i32::MIN divided by -1 overflows"):
        kernel[1, 32](X, U, F, np.zeros(len(X), "i8"))


def test_a_variable_is_not_the_length_of_an_array(sim):
    with refusal(pg.CompileError, "n is a variable", "const N"):
        kernel_for("let n = 3; [0; n][0]")[1, 32](X, U, F, np.zeros(len(X), "i8"))


def test_impls_for_both_usize_and_u64_are_refused(sim):
    impls = "".join(
        f"impl Tag for {kind} {{ fn tag(self) -> i64 {{ {n} }} }}\n"
        for n, kind in enumerate(["u64", "usize"])
    )
    with refusal(pg.CompileError, "differ only in usize and u64"):
        kernel = kernel_for(f"trait Tag {{ fn tag(self) -> i64; }}\n{impls}(u as usize).tag()")
        kernel[1, 32](X, U, F, np.zeros(len(X), "i8"))

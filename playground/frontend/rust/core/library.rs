// The parts of Rust's own library that are best said in Rust. Errors and pictures show the caller's line.
// A type is `_` wherever it only passes through. `Integer` and `Float` stand for every such type.

impl Option {
    fn is_some(&self) -> bool { matches!(self, Some(_)) }
    fn is_none(&self) -> bool { matches!(self, None) }
    fn is_some_and(self, test: _) -> bool { match self { Some(x) => test(x), None => false } }
    fn is_none_or(self, test: _) -> bool { match self { Some(x) => test(x), None => true } }
    fn unwrap(self) -> _ { self.expect("unwrap() is called on None") }
    fn unwrap_unchecked(self) -> _ { self.unwrap() }
    fn unwrap_or(self, other: _) -> _ { match self { Some(x) => x, None => other } }
    fn unwrap_or_else(self, other: _) -> _ { match self { Some(x) => x, None => other() } }
    fn unwrap_or_default(self) -> _ { self.unwrap_or(any_number(0)) }
    fn map(self, f: _) -> _ { match self { Some(x) => Some(f(x)), None => None } }
    fn map_or(self, other: _, f: _) -> _ { match self { Some(x) => f(x), None => other } }
    fn map_or_else(self, other: _, f: _) -> _ { match self { Some(x) => f(x), None => other() } }
    fn and_then(self, f: _) -> _ { match self { Some(x) => f(x), None => None } }
    fn and(self, other: _) -> _ { if self.is_some() { other } else { None } }
    fn or(self, other: _) -> _ { if self.is_some() { self } else { other } }
    fn or_else(self, other: _) -> _ { if self.is_some() { self } else { other() } }
    fn xor(self, other: _) -> _ { if self.is_none() { other } else { self.filter(|_| other.is_none()) } }
    fn filter(self, test: _) -> _ { match self { Some(x) if test(&x) => Some(x), _ => None } }
    fn zip(self, other: _) -> _ { self.and_then(|x| other.map(|y| (x, y))) }
    fn flatten(self) -> _ { self.and_then(|x| x) }
    fn copied(self) -> _ { self.map(|x| *x) }
    fn cloned(self) -> _ { self.copied() }
    fn as_ref(&self) -> _ { *self }
    fn as_mut(&mut self) -> _ { match self { Some(x) => Some(x), None => None } }
    fn take(&mut self) -> _ { mem::replace(self, None) }
    fn replace(&mut self, x: _) -> _ { mem::replace(self, Some(x)) }
    fn ok_or(self, error: _) -> _ { match self { Some(x) => Ok(x), None => Err(error) } }
}

impl Result {
    fn is_ok(&self) -> bool { matches!(self, Ok(_)) }
    fn is_err(&self) -> bool { matches!(self, Err(_)) }
    fn ok(self) -> _ { match self { Ok(x) => Some(x), Err(_) => None } }
    fn is_ok_and(self, test: _) -> bool { self.ok().is_some_and(test) }
    fn unwrap_or_default(self) -> _ { self.ok().unwrap_or_default() }
    fn err(self) -> _ { match self { Ok(_) => None, Err(e) => Some(e) } }
    fn unwrap(self) -> _ { self.expect("unwrap() is called on Err") }
    fn expect(self, message: _) -> _ { self.ok().expect(message) }
    fn unwrap_or(self, other: _) -> _ { self.ok().unwrap_or(other) }
    fn unwrap_or_else(self, f: _) -> _ { match self { Ok(x) => x, Err(e) => f(e) } }
    fn map(self, f: _) -> _ { match self { Ok(x) => Ok(f(x)), Err(e) => Err(e) } }
    fn map_or(self, other: _, f: _) -> _ { self.ok().map_or(other, f) }
    fn map_err(self, f: _) -> _ { match self { Ok(x) => Ok(x), Err(e) => Err(f(e)) } }
    fn and_then(self, f: _) -> _ { match self { Ok(x) => f(x), Err(e) => Err(e) } }
}

impl Ordering {
    fn is_lt(self) -> bool { self == Ordering::Less }
    fn is_le(self) -> bool { self != Ordering::Greater }
    fn is_gt(self) -> bool { self == Ordering::Greater }
    fn is_ge(self) -> bool { self != Ordering::Less }
    fn is_eq(self) -> bool { self == Ordering::Equal }
    fn is_ne(self) -> bool { self != Ordering::Equal }
    fn then_with(self, other: _) -> _ { if self.is_eq() { other() } else { self } }
    fn reverse(self) -> _ { 0.cmp(&(self as i32)) }
    fn then(self, other: _) -> _ { if self.is_eq() { other } else { self } }
}

fn compare(a: _, b: _) -> _ {
    if a < b { Ordering::Less } else if a == b { Ordering::Equal } else { Ordering::Greater }
}

impl bool {
    fn then(self, f: _) -> _ { if self { Some(f()) } else { None } }
}

impl Integer {
    fn cmp(&self, other: &Self) -> _ { compare(*self, *other) }
    fn partial_cmp(&self, other: &Self) -> _ { Some(self.cmp(other)) }
    fn signum(self) -> Self { (self > 0) as Self - (self < 0) as Self }
    fn is_positive(self) -> bool { self > 0 }
    fn is_negative(self) -> bool { self < 0 }
    fn unsigned_abs(self) -> _ { self.abs().cast_unsigned() }
    fn abs_diff(self, other: Self) -> _ { (self.max(other) - self.min(other)).cast_unsigned() }
    fn midpoint(self, other: Self) -> Self {
        let below = (self & other) + ((self ^ other) >> 1);
        // It rounds towards zero.
        if Self::MIN < 0 { below + (below < 0 && (self ^ other) & 1 == 1) as Self } else { below }
    }

    fn div_ceil(self, other: Self) -> Self { self.div_floor(other) + (self % other != 0) as Self }
    fn next_multiple_of(self, other: Self) -> Self { self.div_ceil(other) * other }
    fn is_multiple_of(self, other: Self) -> bool { if other == 0 { self == 0 } else { self % other == 0 } }

    fn count_zeros(self) -> u32 { (!self).count_ones() }
    fn leading_ones(self) -> u32 { (!self).leading_zeros() }
    fn trailing_zeros(self) -> u32 { self.reverse_bits().leading_zeros() }
    fn trailing_ones(self) -> u32 { (!self).trailing_zeros() }
    fn is_power_of_two(self) -> bool { self.count_ones() == 1 }
    fn next_power_of_two(self) -> Self { 1 << (Self::BITS - (self.max(1) - 1).leading_zeros()) }
    fn ilog2(self) -> u32 {
        assert!(self > 0, "ilog2() needs a positive number, but is given {}", self);
        Self::BITS - 1 - self.leading_zeros()
    }
    fn ilog(mut self, base: Self) -> u32 {
        assert!(self > 0 && base > 1, "{} has no logarithm to the base {}", self, base);
        let mut count = 0u32;
        while self >= base { self /= base; count += 1; }
        count
    }
    fn ilog10(self) -> u32 { self.ilog(10) }
    fn isqrt(self) -> Self {
        let root = (self as f64).sqrt() as Self;
        root - (root > self / root.max(1)) as Self
    }
    fn rotate_left(self, n: u32) -> Self {
        let bits = self.cast_unsigned();
        (bits.wrapping_shl(n) | bits.wrapping_shr(n.wrapping_neg())) as Self
    }
    fn rotate_right(self, n: u32) -> Self { self.rotate_left(n.wrapping_neg()) }
    fn swap_bytes(self) -> Self { Self::from_be_bytes(self.to_le_bytes()) }
    fn to_be(self) -> Self { self.swap_bytes() }
    fn to_le(self) -> Self { self }

    fn overflowing_add(self, other: Self) -> _ { (self + other, (self + other < self) != (other < 0)) }
    fn overflowing_sub(self, other: Self) -> _ { (self - other, (self - other > self) != (other < 0)) }
    fn overflowing_mul(self, other: Self) -> _ {
        let low = self * other;
        (low, self.mul_high(other) != if low < 0 { !0 } else { 0 })
    }
    fn checked_add(self, other: Self) -> _ { unless_wrapped(self.overflowing_add(other)) }
    fn checked_sub(self, other: Self) -> _ { unless_wrapped(self.overflowing_sub(other)) }
    fn checked_mul(self, other: Self) -> _ { unless_wrapped(self.overflowing_mul(other)) }
    fn checked_pow(self, n: u32) -> _ {
        let (mut power, mut base, mut rest, mut wrapped) = (1 as Self, self, n, false);
        while rest > 0 {
            if rest % 2 == 1 {
                wrapped |= power.overflowing_mul(base).1;
                power *= base;
            }
            rest /= 2;
            wrapped |= rest > 0 && base.overflowing_mul(base).1;
            base *= base;
        }
        (!wrapped).then_some(power)
    }
    fn saturating_pow(self, n: u32) -> Self { self.checked_pow(n).unwrap_or(Self::limit(self < 0 && n % 2 == 1)) }
    fn checked_neg(self) -> _ { (0 as Self).checked_sub(self) }
    fn checked_abs(self) -> _ { if self < 0 { self.checked_neg() } else { Some(self) } }
    fn checked_add_signed(self, other: _) -> _ {
        let sum = self + other as Self;
        ((sum < self) == (other < 0)).then_some(sum)
    }
    fn checked_div(self, other: Self) -> _ {
        (other != 0 && !(other < 0 && other == !0 && self == Self::MIN)).then(|| self / other)
    }
    fn checked_rem(self, other: Self) -> _ { self.checked_div(other).map(|_| self % other) }
    fn checked_shl(self, n: u32) -> _ { (n < Self::BITS).then_some(self.wrapping_shl(n)) }
    fn checked_shr(self, n: u32) -> _ { (n < Self::BITS).then_some(self.wrapping_shr(n)) }
    fn saturating_add(self, other: Self) -> Self { self.checked_add(other).unwrap_or(Self::limit(other < 0)) }
    fn saturating_sub(self, other: Self) -> Self { self.checked_sub(other).unwrap_or(Self::limit(other > 0)) }
    fn saturating_mul(self, other: Self) -> Self {
        self.checked_mul(other).unwrap_or(Self::limit((self < 0) != (other < 0)))
    }
    fn saturating_add_signed(self, other: _) -> Self {
        self.checked_add_signed(other).unwrap_or(Self::limit(other < 0))
    }
    fn saturating_abs(self) -> Self { self.checked_abs().unwrap_or(Self::MAX) }
    fn limit(is_low: bool) -> Self { if is_low { Self::MIN } else { Self::MAX } }
    fn wrapping_add_signed(self, other: _) -> Self { self + other as Self }
    fn carrying_mul(self, other: Self, carry: Self) -> _ { self.carrying_mul_add(other, carry, 0) }
    fn carrying_mul_add(self, other: Self, carry: Self, more: Self) -> _ {
        let (low, first) = (self * other).overflowing_add(carry);
        let (low, second) = low.overflowing_add(more);
        (low, self.mul_high(other) + first as Self + second as Self)
    }
    fn try_from(value: _) -> _ { if_unchanged(value, value as Self) }
    fn try_into(self) -> _ { if_unchanged(self, self.into()) }
}

fn if_unchanged(old: _, new: _) -> _ {
    if new as u64 == old as u64 && (new < 0) == (old < 0) { Ok(new) } else { Err(()) }
}

fn unless_wrapped((value, wrapped): _) -> _ { (!wrapped).then_some(value) }

impl Float {
    fn partial_cmp(&self, other: &Self) -> _ {
        (!self.is_nan() && !other.is_nan()).then_some(compare(*self, *other))
    }
    fn total_cmp(&self, other: &Self) -> _ {
        let key = |x: Self| if x.is_sign_negative() { !x.to_bits() } else { x.to_bits() ^ !(!0 >> 1) };
        compare(key(*self), key(*other))
    }
    // Unlike min and max, these keep a NaN.
    fn maximum(self, other: Self) -> Self {
        if self.is_nan() || other.is_nan() { Self::NAN } else { self.max(other) }
    }
    fn minimum(self, other: Self) -> Self { -(-self).maximum(-other) }
    fn to_int_unchecked<I>(self) -> I { self as I }
    fn recip(self) -> Self { 1.0 / self }
    fn fract(self) -> Self { self - self.trunc() }
    // Halves go away from zero.
    fn round(self) -> Self {
        (self.trunc() + (self.fract().abs() >= 0.5) as u8 as Self * self.signum()).copysign(self)
    }
    fn signum(self) -> Self { if self.is_nan() { self } else { (1.0 as Self).copysign(self) } }
    fn is_sign_negative(self) -> bool { self.to_bits().cast_signed() < 0 }
    fn is_sign_positive(self) -> bool { !self.is_sign_negative() }
    fn is_normal(self) -> bool { self.is_finite() && self.abs() >= Self::MIN_POSITIVE }
    fn sin_cos(self) -> _ { (self.sin(), self.cos()) }
    fn log(self, base: Self) -> Self { self.ln() / base.ln() }
    fn to_degrees(self) -> Self { self * (180.0 / core::f64::consts::PI) as Self }
    fn to_radians(self) -> Self { self * (core::f64::consts::PI / 180.0) as Self }
    fn midpoint(self, other: Self) -> Self { self * 0.5 + other * 0.5 }
    fn rem_euclid(self, other: Self) -> Self {
        let r = self % other; if r < 0.0 { r + other.abs() } else { r }
    }
    fn div_euclid(self, other: Self) -> Self {
        (self / other).trunc() - if self % other < 0.0 { other.signum() } else { 0.0 }
    }
    fn to_f32(self) -> f32 { self as f32 }
    fn to_f64(self) -> f64 { self as f64 }
    fn from_f32(value: f32) -> Self { value as Self }
    fn from_f64(value: f64) -> Self { value as Self }
}

impl Iterator {
    fn for_each(self, f: _) { for x in self { f(x); } }
    fn fold(self, first: _, f: _) -> _ { let mut total = first; for x in self { total = f(total, x); } total }
    fn sum<T>(self) -> _ { self.fold(any_number::<T>(0), |total, x| total + x) }
    fn product<T>(self) -> _ { self.fold(any_number::<T>(1), |total, x| total * x) }
    fn count(self) -> usize { self.fold(0usize, |count, _| count + 1) }
    fn reduce(self, f: _) -> _ { self.fold(None, |total, x| Some(total.map_or(x, |total| f(total, x)))) }
    fn min(self) -> _ { self.copied().reduce(|a, b| a.min(b)) }
    fn max(self) -> _ { self.copied().reduce(|a, b| a.max(b)) }
    fn min_by(self, order: _) -> _ { self.reduce(|a, b| if order(&a, &b).is_le() { a } else { b }) }
    fn max_by(self, order: _) -> _ { self.reduce(|a, b| if order(&a, &b).is_gt() { a } else { b }) }
    fn min_by_key(self, key: _) -> _ { self.min_by(|a, b| compare(key(a), key(b))) }
    fn max_by_key(self, key: _) -> _ { self.max_by(|a, b| compare(key(a), key(b))) }
    fn last(self) -> _ { self.fold(None, |_, x| Some(x)) }
    fn find(self, test: _) -> _ { for x in self { if test(&x) { return Some(x); } } None }
    fn find_map(self, f: _) -> _ { self.filter_map(f).find(|_| true) }
    fn nth(self, n: usize) -> _ { self.skip(n).find(|_| true) }
    fn position(self, test: _) -> _ { self.enumerate().find(|(_, x)| test(x)).map(|(at, _)| at) }
    fn rposition(self, test: _) -> _ { self.enumerate().rev().find(|(_, x)| test(x)).map(|(at, _)| at) }
    fn any(self, test: _) -> bool { for x in self { if test(x) { return true; } } false }
    fn all(self, test: _) -> bool { !self.any(|x| !test(x)) }
    fn copied(self) -> _ { self.map(|x| *x) }
    fn cloned(self) -> _ { self.copied() }
    fn filter(self, test: _) -> _ { self.filter_map(|x| test(&x).then_some(x)) }
    fn take_while(self, test: _) -> _ { self.map_while(|x| test(&x).then_some(x)) }
    fn take(self, n: usize) -> _ { (0..n).zip(self).map(|(_, x)| x) }
}

impl [_] {
    fn is_empty(&self) -> bool { self.len() == 0 }
    fn as_slice(&self) -> _ { self }
    fn as_mut_slice(&mut self) -> _ { self }
    fn get_unchecked(&self, at: _) -> _ { &self[at] }
    fn get_unchecked_mut(&mut self, at: _) -> _ { &mut self[at] }
    fn first(&self) -> _ { self.get(0) }
    fn last(&self) -> _ { self.get(self.len() - 1) }
    fn first_mut(&mut self) -> _ { self.get_mut(0) }
    fn last_mut(&mut self) -> _ { self.get_mut(self.len() - 1) }
    fn contains(&self, wanted: _) -> bool { self.iter().any(|x| x == wanted) }
    fn split_at(&self, at: usize) -> _ { (&self[..at], &self[at..]) }
    fn split_at_mut(&mut self, at: usize) -> _ { (&mut self[..at], &mut self[at..]) }
    fn split_at_checked(&self, at: usize) -> _ { (at <= self.len()).then(|| self.split_at(at)) }
    fn split_at_mut_checked(&mut self, at: usize) -> _ { (at <= self.len()).then(|| self.split_at_mut(at)) }
    fn split_first(&self) -> _ { (!self.is_empty()).then(|| (&self[0], &self[1..])) }
    fn split_last(&self) -> _ { self.len().checked_sub(1).map(|end| (&self[end], &self[..end])) }
    fn first_chunk<const N: usize>(&self) -> _ { self.get(..N).and_then(|s| <&[_; N]>::try_from(s).ok()) }
    fn last_chunk<const N: usize>(&self) -> _ { self[self.len().saturating_sub(N)..].first_chunk::<N>() }
    fn windows(&self, n: usize) -> _ { (0..(self.len() + 1).saturating_sub(n)).map(|at| &self[at..at + n]) }
    fn chunks(&self, n: usize) -> _ { (0..self.len()).step_by(n).map(|at| &self[at..self.len().min(at + n)]) }
    fn chunks_exact(&self, n: usize) -> _ { (0..self.len() / n).map(|at| &self[at * n..at * n + n]) }
    fn chunks_mut(&mut self, n: usize) -> _ { self.chunks(n) }
    fn chunks_exact_mut(&mut self, n: usize) -> _ { self.chunks_exact(n) }
    fn swap(&mut self, a: usize, b: usize) { (self[a], self[b]) = (self[b], self[a]); }
    fn reverse(&mut self) { for at in 0..self.len() / 2 { self.swap(at, self.len() - 1 - at); } }
    fn rotate_left(&mut self, n: usize) { self[..n].reverse(); self[n..].reverse(); self.reverse(); }
    fn rotate_right(&mut self, n: usize) { self.rotate_left(self.len() - n); }
    fn sort_unstable(&mut self) { self.sort_unstable_by(|a, b| compare(*a, *b)); }
    fn sort_unstable_by_key(&mut self, key: _) { self.sort_unstable_by(|a, b| compare(key(a), key(b))); }
    fn sort_unstable_by(&mut self, order: _) {
        for end in 1..self.len() {
            let mut at = end;
            while at > 0 && order(&self[at], &self[at - 1]).is_lt() { self.swap(at, at - 1); at -= 1; }
        }
    }
    fn partition_point(&self, test: _) -> usize {
        let (mut low, mut high) = (0usize, self.len());
        while low < high {
            let middle = low.midpoint(high);
            if test(&self[middle]) { low = middle + 1; } else { high = middle; }
        }
        low
    }
    fn binary_search(&self, wanted: _) -> _ {
        let end = self.partition_point(|x| *x <= *wanted);
        if end > 0 && self[end - 1] == *wanted { Ok(end - 1) } else { Err(end) }
    }
    fn fill(&mut self, value: _) { for at in 0..self.len() { self[at] = value; } }
    fn copy_from_slice(&mut self, from: _) {
        assert!(self.len() == from.len(), "{} elements cannot be copied to {}", from.len(), self.len());
        for at in 0..self.len() { self[at] = from[at]; }
    }
}

mod mem {
    fn replace(place: _, value: _) -> _ { let old = *place; *place = value; old }
    fn swap(a: _, b: _) { *a = replace(b, *a); }
    fn take(place: _) -> _ { replace(place, any_number(0)) }
    fn drop(value: _) {}
    fn forget(value: _) {}
}

mod iter {
    fn zip(a: _, b: _) -> _ { a.into_iter().zip(b) }
    fn repeat(x: _) -> _ { (0..i32::MAX).map(|_| x) }
}

mod libm {
    fn sincos(x: f64) -> _ { x.sin_cos() }
    fn sincosf(x: f32) -> _ { x.sin_cos() }
    fn round(x: f64) -> f64 { x.round() }
    fn roundf(x: f32) -> f32 { x.round() }
}

// Those on floats of one width are in intrinsics.py.
mod intrinsics {
    fn fabs(x: _) -> _ { x.abs() }
    fn ctpop(x: _) -> u32 { x.count_ones() }
    fn ctlz(x: _) -> u32 { x.leading_zeros() }
    fn cttz(x: _) -> u32 { x.trailing_zeros() }
    fn ctlz_nonzero(x: _) -> u32 { x.leading_zeros() }
    fn cttz_nonzero(x: _) -> u32 { x.trailing_zeros() }
    fn bswap(x: _) -> _ { x.swap_bytes() }
    fn bitreverse(x: _) -> _ { x.reverse_bits() }
    fn rotate_left(x: _, n: u32) -> _ { x.rotate_left(n) }
    fn rotate_right(x: _, n: u32) -> _ { x.rotate_right(n) }
    fn exact_div(a: _, b: _) -> _ { assert!(a % b == 0, "exact_div() of {} by {} is not exact", a, b); a / b }
    fn float_to_int_unchecked<F, I>(x: F) -> I { x as I }
    fn likely(test: bool) -> bool { test }
    fn unlikely(test: bool) -> bool { test }
    fn cold_path() {}
    fn assume(holds: bool) { hint::assert_unchecked(holds) }
    fn unreachable() -> _ { unreachable!() }
    fn abort() -> _ { panic!("abort() is called") }
    fn black_box(value: _) -> _ { value }
    fn select_unpredictable(test: bool, a: _, b: _) -> _ { hint::select_unpredictable(test, a, b) }
    fn volatile_load(from: _) -> _ { *from }
    fn volatile_store(to: _, value: _) { *to = value; }
}

mod cmp {
    fn min(a: _, b: _) -> _ { a.min(b) }
    fn max(a: _, b: _) -> _ { a.max(b) }
}

mod hint {
    fn black_box(value: _) -> _ { value }
    fn spin_loop() {}
    fn assert_unchecked(holds: bool) { assert!(holds, "assert_unchecked() is given false"); }
    fn unreachable_unchecked() -> _ { unreachable!() }
    fn select_unpredictable(test: bool, a: _, b: _) -> _ { if test { a } else { b } }
}

mod ptr {
    fn read(from: _) -> _ { *from }
    fn read_volatile(from: _) -> _ { *from }
    fn read_unaligned(from: _) -> _ { *from }
    fn write(to: _, value: _) { *to = value; }
    fn write_volatile(to: _, value: _) { *to = value; }
    fn write_unaligned(to: _, value: _) { *to = value; }
    fn copy_nonoverlapping(from: _, to: _, count: usize) {
        for at in 0..count { *to.add(at) = *from.add(at); }
    }
    fn copy(from: _, to: _, count: usize) {
        for step in 0..count {
            let at = if to.addr() <= from.addr() { step } else { count - 1 - step };
            *to.add(at) = *from.add(at);
        }
    }
}

"""Seeded random CUDA C++ kernels that have no undefined behaviour, no race, and one exact result.

Each integer carries a bound on its size, so signed arithmetic is made only where it cannot overflow.
A product of floats is either exact or written with __fmul_rn, so a fused multiply-add changes nothing.
"""

import random
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

BLOCKS, THREADS, SLOTS, INPUTS, TOTALS = 2, 64, 8, 4096, 24

# Each type's bits, and whether it is signed.
INTEGERS = {
    "bool": (1, False), "signed char": (8, True), "unsigned char": (8, False), "short": (16, True),
    "unsigned short": (16, False), "int": (32, True), "unsigned": (32, False), "long long": (64, True),
    "unsigned long long": (64, False),
}  # fmt: skip
FLOATS = ("float", "double")
TYPES = (*INTEGERS, "int", "int", "unsigned", "float", *FLOATS)

PREAMBLE = """
#define PICK(c, a, b) ((c) ? (a) : (b))
#define ROTATE(x, n) ((unsigned)(x) << (n) | (unsigned)(x) >> (32 - (n)))
#define EACH(i, count) for (int i = 0; i < (count); ++i)
enum Colour { red, green = 5, blue };
struct Mixed { signed char c; float f; short s[2]; unsigned u; };
template <class T> struct Pair {
  T a, b;
  __device__ Pair(T a, T b = 1) : a(a), b(b) {}
  __device__ Pair operator+(const Pair& other) const { return Pair(a + other.b, b + other.a); }
  __device__ Pair& operator-=(T x) { a -= x; return *this; }
  __device__ T& operator[](bool second) { return second ? b : a; }
  __device__ T larger() const { return a < b ? b : a; }
};
template <class T> __device__ void trade(T& a, T& b) { T first = a; a = b; b = first; }
template <class T, int N> __device__ T last(const T (&items)[N]) { return items[N - 1]; }
template <int N, class F> __device__ void repeat(F f) { if constexpr (N > 0) { repeat<N - 1>(f); f(N); } }
template <class T> __device__ T tame(T x) { return fmin(fmax(x, T(-30000)), T(30000)) + T(0); }
union Word { unsigned u; float f; unsigned char bytes[4]; };
"""


class Number(NamedTuple):
    text: str
    type: str
    # For an integer: no value is further from zero.
    size: int = 0


def typed(text, type_):
    if type_ in FLOATS:
        return Number(text, type_)
    bits, is_signed = INTEGERS[type_]
    return Number(text, type_, 1 << bits - 1 if is_signed else (1 << bits) - 1)


def common(*types):
    """The usual arithmetic conversions."""
    order = ("int", "unsigned", "long long", "unsigned long long", *FLOATS)
    return max((type_ if type_ in order else "int" for type_ in types), key=order.index)


def arguments(seed):
    numbers = np.random.default_rng(seed)
    ints = numbers.integers(-(2**31), 2**31, INPUTS) >> numbers.integers(0, 32, INPUTS)
    return (
        np.zeros(BLOCKS * THREADS * SLOTS, np.uint64),
        np.zeros(BLOCKS * THREADS * SLOTS, np.float32),
        np.zeros(TOTALS, np.int32),
        ints.astype(np.int32),
        numbers.normal(0, 20, INPUTS).astype(np.float32),
        numbers.integers(0, 256, INPUTS, np.uint8),
        np.int32(3 + seed % 4),
    )


class Generator:
    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.lines, self.count = [], 0
        # What is in scope: numbers to read, those that may be assigned too, and functions to call.
        self.readable, self.writable, self.functions = [], [], []
        self.in_kernel, self.in_loop, self.returned = False, False, None

    def one(self, *options):
        return self.random.choice(options)

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    @contextmanager
    def block(self, head, tail="}", **changes):
        before = {name: getattr(self, name) for name in ("readable", "writable", "functions", *changes)}
        vars(self).update({name: list(before[name]) for name in list(before)[:3]} | changes)
        self.lines.append(f"{head} {{")
        yield
        self.lines.append(tail)
        vars(self).update(before)

    def add(self, text, type_, is_writable=True):
        self.readable.append(typed(text, type_))
        self.writable += [self.readable[-1]] if is_writable else []

    # Expressions

    def convert(self, x, type_):
        if x.type in FLOATS and type_ in INTEGERS and type_ != "bool":
            x = Number(f"(int)tame({x.text})", "int", 30000)
        text = self.one(f"(({type_}){x.text})", f"static_cast<{type_}>({x.text})")
        return typed(text, type_)

    def fit(self, type_, depth=2):
        """A number that converts implicitly to that type."""
        x = self.number(depth)
        return self.convert(x, type_).text if x.type in FLOATS and type_ in INTEGERS else x.text

    def number(self, depth=2):
        return self.real(depth) if self.random.random() < 0.3 else self.integer(depth)

    def index(self, length, depth=1):
        x = self.integer(depth).text
        if length & length - 1 == 0 and self.one(True, False):
            return f"({x} & {length - 1})"
        return f"((unsigned){x} % {length})"

    def condition(self, depth=1):
        kind = self.random.randrange(6 if depth > 0 else 3)
        if kind == 0:
            return f"({self.integer(depth).text} & {self.one(1, 2, 5)})"
        if kind < 4:
            left, relation = self.number(depth).text, self.one("<", "<=", ">", ">=", "!=", "==")
            return f"({left} {relation} {self.number(depth).text})"
        left = self.one("", "!") + self.condition(depth - 1)
        return f"({left} {self.one('&&', '||')} {self.condition(depth - 1)})"

    def leaf(self, types):
        known = [x for x in self.readable if x.type in types]
        if known and self.random.random() < 0.8:
            return self.one(*known)
        if types is FLOATS:
            return self.one(Number("1.5f", "float"), Number("(-0.1f)", "float"), Number("0.3", "double"))
        small = self.random.randrange(40)
        return self.one(
            Number(str(small), "int", small), Number(f"(-{small})", "int", small),
            Number("'a'", "signed char", 97), Number("(+blue)", "int", 6),
            typed("0x9E3779B9u", "unsigned"), Number("5000000000ll", "long long", 5 * 10**9),
            Number("(int)sizeof(Mixed)", "int", 16),
        )  # fmt: skip

    def integer(self, depth=2):
        if depth <= 0:
            return self.leaf(INTEGERS)
        a, b, kind = self.integer(depth - 1), self.integer(depth - 1), self.random.randrange(14)
        type_ = common(a.type, b.type)
        if kind < 4:
            return self.arithmetic(self.one("+", "-", "*"), a, b)
        if kind == 4:
            return typed(f"({a.text} {self.one('&', '|', '^')} {self.one('', '~')}{b.text})", type_)
        if kind == 5:
            divisor = self.one(f"({self.index(16)} + 1)", "7", "(-3)", "8", "10u")
            # The divisor's type is known only if it is a literal.
            return self.convert(typed(f"({a.text} {self.one('/', '%')} {divisor})", "int"), type_)
        if kind == 6:
            count = self.one(self.index(32), str(self.random.randrange(32)))
            if self.one(True, False):
                return typed(f"({a.text} >> {count})", common(a.type))
            a = self.convert(a, self.one("unsigned", "unsigned long long"))
            return typed(f"({a.text} << {count})", a.type)
        if kind == 7:
            return self.convert(self.number(depth - 1), self.one(*INTEGERS))
        if kind == 8:
            chosen = self.one("({} ? {} : {})", "PICK({}, {}, {})").format(
                self.condition(depth - 1), a.text, b.text
            )
            return typed(chosen, a.type if a.type == b.type else type_)
        if kind == 9:
            return typed(f"(bool){self.condition(depth - 1)}", "bool")
        if kind == 10:
            a, b = (self.convert(x, self.one("int", "unsigned")) for x in (a, b))
            return typed(f"{self.one('min', 'max')}({a.text}, {b.text})", common(a.type, b.type))
        if kind == 11:
            return self.one(
                Number(f"{self.one('__popc', '__clz', '__ffs')}({a.text})", "int", 32),
                typed(f"ROTATE({a.text}, {self.random.randrange(1, 32)})", "unsigned"),
                typed(f"__umulhi({a.text}, {b.text})", "unsigned"),
                typed(f"__float_as_int(tame((float){self.real(depth - 1).text}))", "int"),
            )
        if kind == 12 and self.in_kernel:
            return self.one(
                typed(f"ints[{self.index(INPUTS)}]", "int"),
                typed(f"(*(bytes + {self.index(INPUTS)}))", "unsigned char"),
                typed(f"((const short*)ints)[{self.index(INPUTS)}]", "short"),
                typed(
                    f"reinterpret_cast<const uchar4*>(bytes)[{self.index(256)}].{self.one(*'xyzw')}",
                    "unsigned char",
                ),
            )
        return self.call(INTEGERS, depth) or a

    def arithmetic(self, operator, a, b):
        type_ = common(a.type, b.type)
        text, size = (
            f"({a.text} {operator} {b.text})",
            a.size * b.size if operator == "*" else a.size + b.size,
        )
        if not INTEGERS[type_][1]:
            return typed(text, type_)
        if size < typed("", type_).size:
            return Number(text, type_, size)
        return self.arithmetic(
            operator, *(Number(f"({x.text} % 1021)", common(x.type), 1020) for x in (a, b))
        )

    def real(self, depth=2):
        if depth <= 0:
            return self.leaf(FLOATS)
        a, b, kind = self.real(depth - 1), self.number(depth - 1), self.random.randrange(11)
        type_ = common(a.type, b.type)
        if kind < 3:
            return Number(f"({a.text} {self.one('+', '-')} {b.text})", type_)
        if kind == 3:
            return Number(f"__fmul_rn({a.text}, {b.text})", "float")
        if kind == 4:
            return Number(f"((short){self.integer(depth - 1).text} * {self.one('0.25f', '3.0f')})", "float")
        if kind == 5:
            return Number(f"({a.text} / (fabsf({b.text}) + 1))", a.type)
        if kind == 6:
            return Number(
                self.one("floor({})", "(-{})", "sqrt(fabs({}))", "rint({})", "round({})").format(a.text),
                a.type,
            )
        if kind == 7:
            return self.one(
                Number(f"fmaf({a.text}, {b.text}, {self.real(0).text})", "float"),
                Number(f"fminf({a.text}, {b.text})", "float"),
                Number(f"({self.condition(depth - 1)} ? {a.text} : {b.text})", type_),
            )
        if kind == 8:
            return self.convert(b, self.one(*FLOATS))
        if kind == 9 and self.in_kernel:
            return Number(f"floats[{self.index(INPUTS)}]", "float")
        return self.call(FLOATS, depth) or a

    def call(self, types, depth):
        if not (fitting := [each for each in self.functions if each[1] in types]):
            return None
        name, result, parameters = self.one(*fitting)
        return typed(f"({name}({', '.join(self.fit(type_, depth - 1) for type_ in parameters)}))", result)

    # Statements that each thread runs by itself

    def statements(self, depth, most=3):
        for _ in range(self.random.randint(1, most)):
            simple = (
                self.assignment,
                self.assignment,
                self.assignment,
                self.declaration,
                self.aggregate,
                self.pointer,
            )
            nested = (
                (self.branch, self.branch, self.loop, self.loop, self.switch, self.closure)
                if depth > 0
                else ()
            )
            self.one(*simple, *nested, self.jump, self.memory)(depth - 1)

    def declaration(self, depth=0, type_=None):
        name, type_ = self.name("v"), type_ or self.one(*TYPES)
        self.lines.append(f"{type_} {name} = {self.fit(type_)};")
        self.add(name, type_)

    def assignment(self, depth=0):
        x = self.one(*self.writable)
        value = self.fit(x.type)
        if x.type in FLOATS:
            forms = [f"{x.text} += {value}", f"{x.text} -= {value}", f"{x.text} *= 0.5f", f"{x.text}++"]
        elif x.type == "bool":
            forms = [f"{x.text} ^= {self.condition()} != 0"]
        else:
            forms = [
                f"{x.text} {self.one('^=', '|=', '&=')} {self.integer().text}",
                f"{x.text} >>= 1",
                f"{x.text} /= 3",
            ]
            forms.append(f"{x.text} {self.one('+=', '-=', '*=')} (unsigned long long){self.integer().text}")
            if x.type not in ("int", "long long"):
                forms += [f"{x.text}--", f"++{x.text}", f"{x.text} += (signed char){self.integer().text}"]
        form = self.one(f"{x.text} = {value}", *forms)
        self.lines.append(self.one(f"{form};", f"{form};", f"{self.condition()} && (({form}), true);"))

    def aggregate(self, depth=0):
        name, kind = self.name("s"), self.random.randrange(5)
        if kind == 0:
            type_, length = self.one(*TYPES), self.one(2, 3, 4)
            given = ", ".join(
                self.convert(self.number(1), type_).text for _ in range(self.random.randint(1, length))
            )
            self.lines.append(
                f"{type_} {name}[{length}] = {{{given}}}; const int {name}i = {self.index(length)};"
            )
            self.lines.append(f"for (auto& item : {name}) if ({self.condition(0)}) item = last({name});")
            fields = {"[0]": type_, f"[{name}i]": type_}
        elif kind == 1:
            self.lines.append(
                f"Mixed {name}a = {{1, (float){self.real(1).text}, {{2}}, (unsigned){self.integer(1).text}}};"
            )
            self.lines.append(f"Mixed {name}b{{}}, {name} = {self.condition()} ? {name}a : {name}b;")
            fields = {
                ".c": "signed char",
                ".f": "float",
                ".s[1]": "short",
                f".s[{name}a.u & 1]": "short",
                ".u": "unsigned",
            }
        elif kind == 2:
            type_ = self.one("unsigned", "float", "short", "double")
            self.lines.append(
                f"Pair<{type_}> {name}({self.fit(type_, 1)}); const bool {name}i = {self.condition()};"
            )
            self.lines.append(
                f"({name} = {name} + Pair<{type_}>({self.fit(type_, 1)}, 2)) -= {self.fit(type_, 0)};"
            )
            self.add(f"{name}.larger()", type_, is_writable=False)
            fields = {".a": type_, f"[{name}i]": type_}
        elif kind == 3:
            self.lines.append(f"Word {name}w; {name}w.f = tame((float){self.real(1).text});")
            self.lines.append(f"{name}w.bytes[{self.index(4)}] ^= 5;")
            self.lines.append(f"uint2 {name} = make_uint2({name}w.u, {self.fit('unsigned', 1)});")
            fields = {".x": "unsigned", ".y": "unsigned"}
        else:
            self.lines.append(
                f"short {name}[2][3] = {{{{1, 2}}, {{3}}}}; const int {name}i = {self.index(6)};"
            )
            fields = {f"[{name}i / 3][{name}i % 3]": "short", "[1][0]": "short"}
        for field, type_ in fields.items():
            self.add(name + field, type_)

    def pointer(self, depth=0):
        name, a = self.name("p"), self.one(*self.writable)
        b = self.one(*(x for x in self.writable if x.type == a.type))
        kind = self.random.randrange(3)
        if kind == 0:
            self.lines.append(f"trade({a.text}, {b.text});")
        elif kind == 1:
            self.lines.append(f"{a.type}* {name} = {self.condition()} ? &{a.text} : &{b.text};")
            self.add(f"(*{name})", a.type)
        else:
            self.lines.append(f"auto& {name} = {a.text};")
            self.add(name, a.type)

    def memory(self, depth=0):
        if not self.in_kernel:
            return self.assignment()
        name, kind = self.name("m"), self.random.randrange(6)
        if kind == 0:
            self.lines.append(f"out[id * {SLOTS} + {self.index(SLOTS)}] += {self.integer().text};")
        elif kind == 1:
            self.lines.append(f"float4 {name} = *(const float4*)(floats + 4 * {self.index(INPUTS // 4)});")
            self.lines.append(f"{name}.{self.one(*'xyzw')} = {self.fit('float')};")
            self.lines.append(f"reinterpret_cast<float4*>(reals)[id * 2 + {self.index(2)}] = {name};")
        elif kind == 2:
            self.lines.append(
                f"const int* {name} = ints + {self.index(1000)}, *{name}end = {name} + {self.index(4)};"
            )
            self.lines.append(f"while ({name} < {name}end) hash = hash * 31 + *{name}++;")
            self.lines.append(f"hash ^= {name} - ints;")
        elif kind == 3:
            # Updates of one element commute, since each kind has elements of its own.
            first, operation = self.one(*enumerate(("Add", "Max", "Min", "Or", "Xor")))
            self.lines.append(
                f"atomic{operation}(totals + {4 * first} + {self.index(4)}, {self.fit('int')});"
            )
        elif kind == 4:
            self.lines.append(
                f"atomic{self.one('Add', 'Sub')}(&counters[{self.index(4)}], {self.fit('unsigned')});"
            )
        else:
            self.lines.append(f"own[{self.index(SLOTS)}] {self.one('=', '+=')} {self.fit('float')};")
        return None

    def jump(self, depth=0):
        jumps = ["break", "continue"] if self.in_loop else []
        jumps += [f"return {self.fit(self.returned, 1)}"] if self.returned else []
        if jumps:
            self.lines.append(f"if ({self.condition()}) {self.one(*jumps)};")

    def branch(self, depth):
        with self.block(f"if ({self.condition()})"):
            self.statements(depth)
        if self.one(True, False):
            with self.block(self.one("else", f"else if ({self.condition()})")):
                self.statements(depth)

    def loop(self, depth):
        i, count = self.name("i"), f"(int){self.index(self.one(3, 4))}"
        self.lines.append(f"int {i}n = {count};")
        head, tail = self.one(
            (f"for (int {i} = 0; {i} < {i}n; {i}++)", "}"),
            (f"for (int {i} = {i}n; {i} >= 0; {i} -= 2)", "}"),
            (f"for (int {i} = 1; {i} <= 4; {i} <<= 1)", "}"),
            (f"for (int {i} = -1, {i}m = {i}n; {i} != {i}m; ++{i})", "}"),
            (f"for (int {i} = 0; {i} < 5; {i} += {i}n + 2)", "}"),
            (f'_Pragma("unroll") EACH({i}, 3)', "}"),
            (f"int {i} = {i}n; while ({i}-- > 0)", "}"),
            (f"int {i} = 0; do", f"}} while (++{i} < {i}n);"),
            (f"int {i} = 0; for (;;) if (++{i} > {i}n) break; else", "}"),
        )
        with self.block(head, tail, in_loop=True):
            self.readable.append(Number(i, "int", 8))
            self.statements(depth)

    def switch(self, depth):
        labels = [f"case {label}:" for label in ("red", "1", "2: case 3", "green")] + ["default:"]
        with self.block(f"switch ((int){self.index(7)})"):
            for label in self.random.sample(labels, self.random.randint(2, 4)):
                with self.block(label, self.one("}", "} break;", "} break;")):
                    self.statements(depth - 1, 2)

    def closure(self, depth):
        name, type_ = self.name("f"), self.one(*TYPES)
        if self.one(True, False):
            with self.block(f"repeat<2>([&](int {name})", "});", in_loop=False, returned=None):
                self.readable.append(Number(name, "int", 2))
                self.statements(depth - 1, 2)
        else:
            # What is captured by value is constant, and Pair's subscript is not.
            readable = [x for x in self.readable if "i]" not in x.text]
            with self.block(
                f"auto {name} = [{self.one('=', '&')}](auto x) -> {type_}", "};", readable=readable
            ):
                self.lines.append(f"short {name}x = x;")
                self.add(f"{name}x", "short", is_writable=False)
                self.lines.append(f"return {self.fit(type_)};")
            self.functions.append((name, type_, ["short"]))

    # What the threads do together

    def together(self):
        name, kind, type_ = (
            self.name("t"),
            self.random.randrange(5),
            self.one("int", "unsigned", "long long", *FLOATS),
        )
        value = self.convert(self.number(), type_).text
        if kind == 0:
            mode, lane = self.one(("", self.index(32)), ("_up", 3), ("_down", 2), ("_xor", self.one(1, 3)))
            found = f"__shfl{mode}_sync(0xffffffff, {value}, {lane}, {self.one(8, 32)})"
        elif kind == 1:
            function = self.one(
                "__ballot_sync(~0u, ", "__any_sync(~0u, ", "__syncthreads_count(", "__syncthreads_or("
            )
            found = f"{function}{self.condition()} != 0)"
            found, type_ = found if "ballot" in found or "count" in found else f"{found} != 0", "unsigned"
        elif kind == 2:
            self.lines.append(f"__shared__ {type_} {name}s[{THREADS // 8}][9];")
            self.lines.append(f"{name}s[t / 8][t % 8] = {value}; __syncthreads();")
            found = f"{name}s[{self.index(THREADS // 8)}][{self.index(8)}]"
        elif kind == 3:
            self.lines.append(
                f"__shared__ unsigned {name}s[{THREADS}]; "
                f"{name}s[t] = {self.fit('unsigned')}; __syncthreads();"
            )
            with self.block("for (int s = blockDim.x / 2; s > 0; s >>= 1)"):
                self.lines.append(
                    f"if (t < s) {name}s[t] {self.one('+=', '^=')} {name}s[t + s]; __syncthreads();"
                )
            found, type_ = f"{name}s[0]", "unsigned"
        else:
            with self.block(f"for (int {name} = 0; {name} < n; {name} += 2)"):
                self.statements(1)
                self.together()
                self.keep(self.readable[-1])
                self.lines.append("__syncthreads();")
            return
        self.lines.append(f"{type_} {name} = {found};")
        self.add(name, type_)

    def keep(self, x):
        if x.type in FLOATS:
            self.lines.append(f"hash = hash * 31 + __double_as_longlong(tame((double){x.text} / 4096));")
        else:
            self.lines.append(f"hash = hash * 31 + {x.text};")

    # Functions

    def helper(self):
        name, result, types = self.name("helper"), self.one(*TYPES), [self.one(*TYPES) for _ in range(2)]
        head = f"template <class T, int N> __device__ {result} {name}(T a, {types[1]} b)"
        with self.block(head, readable=[Number("N", "int", 9)], returned=result):
            self.add("a", types[0])
            self.add("b", types[1])
            self.statements(1)
            self.lines.append(f"return {self.fit(result)};")
        self.functions.append((f"{name}<{types[0]}, {self.random.randrange(10)}>", result, types))

    def program(self):
        parameters = (
            "unsigned long long* out, float* reals, int* totals, const int* ints, "
            "const float* __restrict__ floats, const unsigned char* bytes, int n"
        )
        with self.block(f"namespace program{self.seed}"):
            for _ in range(self.random.randrange(3)):
                self.helper()
            with self.block(f'extern "C" __global__ void kernel{self.seed}({parameters})', in_kernel=True):
                self.kernel()
        return "\n".join(self.lines) + "\n"

    def kernel(self):
        self.lines += [
            "const int t = threadIdx.x, id = blockIdx.x * blockDim.x + t;",
            f"float* own = reals + id * {SLOTS}; unsigned long long hash = 0;",
            "__shared__ unsigned counters[4]; if (t < 4) counters[t] = 0; __syncthreads();",
        ]
        self.readable += [
            Number("id", "int", 128),
            Number("n", "int", 8),
            typed("ints[id]", "int"),
            Number("floats[id]", "float"),
        ]
        for type_ in ("int", "float", self.one(*TYPES)):
            self.declaration(type_=type_)
        for _ in range(3):
            self.statements(2)
            if self.one(True, False):
                self.together()
        self.lines.append("__syncthreads(); if (t < 4) atomicAdd(&totals[20 + t], counters[t]);")
        self.lines.append(f"if ({self.condition()} && t % 8 == 7) return;")
        for x in self.writable:
            self.keep(x)
        self.lines.append(f"out[id * {SLOTS}] ^= hash;")


def program(seed):
    """It follows PREAMBLE, and its kernel is called kernel<seed>."""
    return Generator(seed).program()

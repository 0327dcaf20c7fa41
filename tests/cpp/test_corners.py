"""C++ from the programming guide and from well-known programs, which each need a rule of their own."""

import numpy as np
import pytest

import playground as pg
from playground.frontend.cpp import child
from playground.lang import threadIdx


def run(source, *arguments, threads=1):
    pg.cpp(source).k[1, threads](*arguments)
    return arguments[0].tolist()


def test_variables_that_share_a_name_stay_apart(backend):
    cell = pg.cpp("""
        namespace first { __device__ int v = 1; }
        namespace second { __device__ int v = 2; }
        __device__ int up() { static int count = 10; return count++; }
        template <int N> __device__ int from() { static int count = N; return count++; }
        __global__ void one(int* y) { y[0] = first::v; y[1] = up(); y[2] = from<20>(); }
        template <int N> __global__ void two(int* y) { y[0] = second::v; y[1] = up(); y[2] = from<N>(); }
    """)
    y = np.zeros(3, "i4")
    cell.one[1, 1](y)
    assert y.tolist() == [1, 10, 20]
    cell.two[1, 1](y, N=30)
    assert y.tolist() == [2, 11, 30]
    cell.two[1, 1](y, N=20)
    assert y.tolist() == [2, 12, 21]
    assert not hasattr(cell, "v")


@pytest.mark.parametrize(
    "loop",
    [
        """int old = *bits, assumed;
        do { assumed = old; old = atomicCAS(bits, assumed, __float_as_int(v + __int_as_float(assumed))); }
        while (assumed != old);""",
        """float old;
        do old = *total;
        while (atomicCAS(bits, __float_as_int(old), __float_as_int(old + v)) != __float_as_int(old));""",
    ],
)
def test_a_compare_and_swap_loop_may_start_with_a_plain_read(backend, loop):
    source = "__global__ void k(float* total) { int* bits = (int*)total; float v = threadIdx.x; %s }"
    assert run(source % loop, np.zeros(1, "f4"), threads=40) == [780]


@pytest.mark.parametrize("rest", ["y[1 + threadIdx.x] = y[0];", "if (threadIdx.x == 3) y[0] = 7;"])
def test_other_plain_accesses_still_race_with_a_swap(rest):
    with pytest.raises(pg.RaceError):
        run(f"__global__ void k(int* y) {{ atomicCAS(y, *y, 5); {rest} }}", np.zeros(9, "i4"), threads=8)


def test_an_overflow_of_constants_is_found():
    with pg.use("sim"), pytest.raises(pg.KernelFault, match="signed overflow"):
        run("__global__ void k(long* y) { int n = 100000; y[0] = n * n; }", np.zeros(1, "i8"))


def test_a_member_is_copied_as_its_class_says(backend):
    source = """
        struct V {
            int x;
            __device__ V(int x = 0) : x(x) {}
            __device__ V(const V& other) : x(other.x + 1) {}
            __device__ V& operator=(const V& other) { x = other.x + 100; return *this; }
        };
        struct Pair { int plain; V both[2]; };
        struct Ray { V from; __device__ Ray(const V& from, int by) : from(from) { this->from.x += by; } };
        __global__ void k(int* y) {
            Pair a = {7}, b = a;
            y[0] = b.both[1].x;
            a = b;
            y[1] = a.both[0].x + a.plain;
            Ray rays[] = {{V(2), 10}, {{3}, 20}};
            for (int i : {0, 1}) y[2 + i] = rays[i].from.x;
        }"""
    assert run(source, np.zeros(4, "i4")) == [1, 108, 13, 24]


def test_the_object_of_a_static_member_is_still_evaluated():
    source = """
        struct S { static constexpr int size = 3; static __device__ int four() { return 4; } };
        __device__ S counted(int* y) { y[0]++; return {}; }
        __global__ void k(int* y) { y[1] = counted(y).size + counted(y).four(); }"""
    assert run(source, np.zeros(2, "i4")) == [2, 7]


def test_memcpy_and_memset_take_any_types(backend):
    source = """
        #include <cuda_fp16.h>
        struct alignas(16) Packed { half parts[8]; };
        __global__ void k(half* y, const half* x, const unsigned char* bytes) {
            Packed p;
            int4 bits = *(const int4*)x;
            memcpy(&p.parts, &bits, sizeof(bits));
            memset(&p, 0, 2);
            *(half2*)&p.parts[2] = half2(-1.f, -2.f);
            unsigned short unaligned;
            memcpy(&unaligned, bytes + 1, 2);
            p.parts[7] = unaligned;
            memcpy(y, &p, sizeof(p));
        }"""
    found = run(source, np.zeros(8, "f2"), np.arange(1, 9, dtype="f2"), np.array([9, 4, 1], "u1"))
    assert found == [0, 2, -1, -2, 5, 6, 7, 260]


def test_a_group_shuffles_and_reduces_structs(backend):
    source = """
        #include <cooperative_groups.h>
        #include <cooperative_groups/reduce.h>
        namespace cg = cooperative_groups;
        struct Best { float value; int at; };
        __global__ void k(int* y, const float* x) {
            auto warp = cg::tiled_partition<32>(cg::this_thread_block());
            Best own = {x[threadIdx.x], (int)threadIdx.x};
            Best best = cg::reduce(warp, own, [](Best a, Best b) { return a.value > b.value ? a : b; });
            y[threadIdx.x] = 100 * best.at + warp.shfl_xor(own, 1).at;
        }"""
    x = np.random.default_rng(0).permutation(32).astype("f4")
    assert run(source, np.zeros(32, "i4"), x, threads=32) == (100 * x.argmax() + (np.arange(32) ^ 1)).tolist()


def test_printf_takes_a_chosen_string_and_a_pointer(backend, capsys):
    source = r"""__global__ void k(int* y) { printf("%s %p\n", y[threadIdx.x] ? "set" : "clear", y + 1); }"""
    run(source, np.array([0, 1], "i4"), threads=2)
    words, addresses = zip(*sorted(map(str.split, capsys.readouterr().out.splitlines())), strict=True)
    assert words == ("clear", "set")
    assert int(addresses[0], 16) % 16 == 4


def test_an_error_that_only_a_macro_for_the_host_mentions_is_ignored():
    source = """
        #include <iostream>
        using std::cerr;
        #define CHECK(call) if (call) cerr << "failed";
        __global__ void k(int* y) { *y = 4; }"""
    assert run(source, np.zeros(1, "i4")) == [4]


def test_empty_braces_zero_a_class_whose_constructor_is_defaulted(backend):
    source = """
        struct V { int x; V() = default; __device__ V(int x) : x(x) {} };
        __global__ void k(int* y) { V a{}, b = {}, c[2] = {{}, {4}}; y[0] = a.x + b.x + c[0].x + c[1].x; }"""
    assert run(source, np.ones(1, "i4")) == [4]
    with pg.use("sim"), pytest.raises(pg.KernelFault, match="before it is given a value"):
        run(source.replace("a{}", "a"), np.ones(1, "i4"))


def test_constant_memory_takes_a_pass_for_each_address():
    source = (
        "__constant__ float W[8]; __global__ void k(float* y) { y[threadIdx.x] = W[3] + W[threadIdx.x % 4]; }"
    )
    trace = pg.cpp(source).k[1, 32].trace(np.zeros(32, "f4"))
    loads = [(each.space, each.sectors, each.passes) for each in trace.accesses if each.array == "W"]
    assert loads == [("constant", None, 1), ("constant", None, 4)]


@pytest.mark.parametrize("make", [np.zeros, pg.zeros])
def test_a_store_may_be_narrower_than_an_arguments_elements(backend, make):
    source = """template <class T> __global__ void k(T* words, int shift) {
        ((unsigned char*)words)[threadIdx.x >> shift] = threadIdx.x + 1;
        __syncthreads();
        if (threadIdx.x == 0) words[2] = words[0] + 1;
    }"""
    kernel, words = pg.cpp(source).k[1, 6], make(3, "uint32")
    kernel(words, 0)
    assert (words if make is np.zeros else words.to_host()).tolist() == [0x04030201, 0x0605, 0x04030202]
    with pytest.raises(pg.RaceError, match=r"words\[0, 0\]"):
        kernel(words, 1)


@pytest.mark.parametrize(
    ("body", "element"),
    [
        ("__shared__ P s[8]; s[t] = {1, 2}; y[t] = s[t ^ 1].b;", r"s\[\d\]\.b"),
        ("__shared__ P s; s.b = t;", r"s\.b"),
        ("__shared__ int s[4][8]; int* p = &s[0][0]; p[17] = t;", r"s\[2\]\[1\]"),
        ("extern __shared__ char s[]; ((double*)s)[t] = 1; ((int*)s)[15 + t] = 2;", "two parts of s overlap"),
    ],
)
def test_a_race_names_a_shared_element_as_it_is_declared(body, element):
    source = f"struct P {{ int a, b; }}; __global__ void k(int* y) {{ int t = threadIdx.x; {body} }}"
    with pytest.raises(pg.RaceError, match=element):
        pg.cpp(source).k[1, 8, 0, 256](np.zeros(8, "i4"))


@pytest.mark.parametrize(
    ("source", "line", "text"),
    [
        (
            """#define A(x) x x x x x
            #define B(x) A(A(A(x)))
            __global__ void k(int* y) {
                B(B(B(B(++*y;))))
            }""",
            4,
            "B",
        ),
        (
            """template <int N, class T> struct F {
                static const int v = F<N - 1, F<N, T>*>::v + F<N - 1, F<N, T>&>::v;
            };
            template <class T> struct F<0, T> { static const int v = 1; };
            __global__ void k(int* y) { *y = F<40, int>::v; }""",
            2,
            "F",
        ),
    ],
)
def test_a_huge_expansion_names_its_likely_cause(monkeypatch, source, line, text):
    monkeypatch.setattr(child, "MOST_SECONDS", 0.5)
    with pytest.raises(pg.CompileError, match="clang needs more") as caught:
        pg.cpp(source)
    assert (caught.value.labels[0].span.line, caught.value.labels[0].span.text) == (line, text)


def test_a_parameter_may_have_the_name_of_a_host_variable_that_clang_cannot_read():
    source = """
        #include <vector>
        std::vector<int> data(4);
        __global__ void k(int* data) { *data = 4; }"""
    assert run(source, np.zeros(1, "i4")) == [4]


def test_a_python_kernel_calls_a_compare_and_swap_loop():
    multiply = pg.cpp("""__device__ void multiply(int* p, int by) {
        int old = *p, assumed;
        do { assumed = old; old = atomicCAS(p, assumed, assumed * by); } while (old != assumed);
    }""").multiply

    @pg.simt
    def k(y):
        multiply(y, threadIdx.x + 1)

    k[1, 5](y := np.ones(1, "i4"))
    assert y[0] == 120


@pytest.mark.parametrize(
    ("name", "dtype", "meaning"),
    [
        ("__vadd4", "u1", np.add),
        ("__vcmpne4", "u1", lambda x, y: -1 * (x != y)),
        ("__vsubss4", "i1", lambda x, y: np.clip(x - y, -128, 127)),
        ("__vaddus2", "u2", lambda x, y: np.minimum(x + y, 65535)),
        ("__vabsdiffs2", "i2", lambda x, y: abs(x - y)),
    ],
)
def test_simd_in_a_word(backend, name, dtype, meaning):
    x, y, z = np.random.default_rng(0).integers(0, 2**32, (3, 32), "u4")
    y[0] = x[0]
    body = f"int i = threadIdx.x; z[i] = {name}(x[i], y[i]);"
    run(f"__global__ void k(unsigned* z, unsigned* x, unsigned* y) {{ {body} }}", z, x, y, threads=32)
    assert (
        z.view(dtype) == meaning(x.view(dtype).astype(int), y.view(dtype).astype(int)).astype(dtype)
    ).all()


def test_a_slice_of_a_tensor_may_misalign_a_vector(backend):
    source = "__global__ void k(float* y, const float* x) { float4 v = *(const float4*)x; *y = v.x + v.w; }"
    x = pg.ones(16, "float32")
    assert run(source, np.zeros(1, "f4"), x[4:]) == [2]
    with pytest.raises(pg.KernelFault, match="starts 4 bytes after a multiple of 16"):
        run(source, np.zeros(1, "f4"), x[1:])


def test_a_packed_struct_is_no_fault():
    source = """
        struct __attribute__((packed)) P { char tag; int count; };
        __global__ void k(int* y) { P p = {1, 2}; *y = p.count; }"""
    with pg.use("sim"), pytest.raises(pg.LaunchError, match="packed struct P"):
        run(source, np.zeros(1, "i4"))

// Each CASE is a kernel for the playground, and a function for g++. Both run it for eight threads.
// `t` is the thread, and `data` holds 64 small integers of both signs, so that nothing is known while compiling.

#include <algorithm>
#include <array>
#include <cstddef>
#include <initializer_list>
#include <utility>

#ifdef __CUDACC__
#define D __device__
#define CASE(name)                                                                                \
  D void body_of_##name(long long*& out, const int* data, int t);                                   \
  __global__ void name(long long* out, const int* data) {                                           \
    long long* own = out + 64 * threadIdx.x;                                                      \
    body_of_##name(own, data, threadIdx.x);                                                         \
  }                                                                                               \
  D void body_of_##name(long long*& out, const int* data, int t)
#else
#define D
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(8) int2 { int x, y; };
struct alignas(16) int4 { int x, y, z, w; };
#define CASE(name) extern "C" void name(long long* out, const int* data, int t)
#endif
#define OUT(...) (*out++ = (long long)(__VA_ARGS__))

CASE(promotions) {
  int a = data[t], b = data[t + 8];
  unsigned u = a; unsigned char c = a; signed char s = a * 37; short h = a * 3000; bool f = b;
  OUT(u + 1); OUT(u * 2654435761u); OUT(c + c); OUT(s >> 1); OUT(h * h); OUT(a < 1u); OUT(a < 1L); OUT(f + f);
  OUT(~c); OUT(-u); OUT(!a); OUT(+s); OUT(u >> 3); OUT(a >> 2); OUT(1ull << (t * 9)); OUT(u << (long)t);
  OUT(a / 3); OUT(a % 3); OUT(u / 3); OUT(u % 7); OUT(a / -4); OUT((long)a * 5000000000L); OUT(sizeof(a) - 5 > 0);
  OUT((unsigned long)a / 3); OUT('a' + t); OUT((char)(200 + t)); OUT((bool)(a & 256)); OUT(u + 1L);
}

CASE(compound_assignments) {
  int a = data[t]; unsigned char c = 250; short h = -3; bool f = false; unsigned u = 7; float x = 1.5f; long l = 1;
  OUT(c += a); OUT(c <<= 2); OUT(c++); OUT(--c); OUT(h /= u); OUT(h >>= 1); OUT(f |= a & 2); OUT(f += 2);
  OUT(a *= 1.5); OUT(a %= 5); OUT(u -= a); OUT((x += a) * 4); OUT(x++ * 2); OUT(l <<= 40); OUT(l -= u);
  (a += 2) *= 3; OUT(a); ++++a; OUT(a);
  int b, d; b = d = a; OUT(b + d);
}

CASE(floats) {
  float x = data[t] / 4.0f; double y = data[t + 1] * 0.1;
  OUT(x); OUT(-x * 8); OUT(y * 1e6); OUT((float)y == y); OUT(0.1f + x > 0.1 + x); OUT((bool)x); OUT(!y);
  OUT(1 / 2 * x); OUT((unsigned char)(x * x / 64)); OUT(float(16777217 + t)); OUT(double(4000000000u + t));
  OUT(x ? 1 : 2.5); OUT(int(x) + int{3} + int());
}

D int noted(int& log, int digit) { log = log * 10 + digit; return digit & 1; }

CASE(order_of_effects) {
  int log = 0, a = data[t];
  OUT((a > 0 && noted(log, 1)) || noted(log, 2)); OUT(log);
  OUT(a & 1 ? noted(log, 3) : noted(log, 4)); OUT((noted(log, 5), noted(log, 6), log));
  int i = 0, v[3] = {};
  v[i++] = 5; v[i] = i; OUT(v[0] + 10 * v[1]); OUT((i++, 3)); OUT(i);
  OUT(i++ && false); OUT(i);
  int p = 1, q = 2; (a < 0 ? p : q) = 9; OUT(p * 10 + q); (i++, p) += 1; OUT(p);
  OUT(t < 4 && data[t * 20] > 0);
}

enum Colour { RED, GREEN = 5, BLUE };
enum class Small : unsigned char { A = 200, B };

CASE(switches) {
  int r = 0;
  for (int i = 0; i < 6; i++) {
    switch (data[t + i] & 7) {
      case 0: r += 1;
      case 1: case BLUE: r += 10; break;
      default: r += 100;
      case 2: { if (i & 1) continue; r += 1000; } break;
      case 3: int late; late = i; r += late;
      case 4: switch (i) { case 1: r *= 2; break; case 2: return; } r -= 1;
    }
    OUT(r);
  }
  Small s = t & 1 ? Small::A : Small::B;
  switch (s) { case Small::B: OUT((int)s); break; case Small::A: OUT(s < Small::B); }
  switch (t) {}
}

CASE(loops) {
  int n = data[t] & 7, s = 0, i;
  for (i = 0; i < n; i++) s += i;
  OUT(i); OUT(s);
  for (i = n; i >= 0; i -= 2) { if (i == 3) break; s += i; }
  OUT(i); OUT(s);
  for (unsigned u = n; u > 0; u--) s += u;
  for (unsigned u = n; u < 100; u--) s += 1;
  for (int j = 1; j <= n; j = j + 2) { if (j == 3) continue; s *= 2; }
  for (int j = -2; j < 3u; j++) s += 1000;
  for (int j = 0, k = n; j < k; j++, k--) s += k;
  for (int j = 0; j < n; j++) { if (j == 1) j += 2; s += j; }
  for (int j = 0; j < n; j++) { int& bound = n; if (j == 2) bound--; s++; }
  for (unsigned long j = 0; j < n; j += t + 1) s += 3;
  for (int j = 0; n > j; ++j) s++;
  for (int x = 3, dx = t & 1 ? 2 : -2; x < 8u; x += dx) s += x;
  for (unsigned u = 3, back = -1 - t; u < 8; u += back) s += u;
  for (unsigned u = n; u > 2L; u -= 2) s += u;
  for (unsigned char c = 250; c != 4; c++) s++;
  for (float x = 0; x < n; x += 0.5f) s++;
  for (int j = 0; j < (data[j] & 7); j++) s++;
  OUT(s); OUT(n);
  i = 0; do { if (++i == 2) continue; s += i; } while (i < n); OUT(s);
  do { if (t & 1) break; s++; } while (0); OUT(s);
  i = 0; while (i < n) { int step = 1 + (i & 1); s += i; i += step; } OUT(i);
  i = 0; while (i < n) { s += i; i += 3; } OUT(i);
  while (int left = n--) s += left;
  for (;;) if (++i > 9) break;
  for (; i < 12;) i++;
  for (i = 0;; i++) if (i > t) break;
  for (int w = 16; w > 0; w >>= 1) s += w;
  OUT(s); OUT(i);
}

#define UP_TO(i, n) for (int i = 0; i < (n);)
#define TWICE(statement) do { statement; statement; } while (0)

CASE(macros_and_headers_of_statements) {
  int s = 0;
  UP_TO(i, t) s += i++;
  TWICE(s += data[t]);
  if (int k = data[t]; k > 0) OUT(k); else OUT(-k);
  if (int k = data[t] & 1) OUT(k);
  if (s++; s & 1) s += 100;
  if (s++; int odd = s & 1) s += 30 + odd;
  t & 1 ? (void)data[1000] : void(s++);
  if (s & 2) s += 7; else s -= 7;
  if constexpr (sizeof(long) == 8) OUT(s);
}

CASE(gotos) {
  int s = 0;
  for (int i = 0; i < 4; i++)
    for (int j = 0; j < 4; j++) { if (data[t + i * 4 + j] > 30) goto found; s++; }
  s = -1;
  if (t == 3) goto end;
found:
  OUT(s);
  for (int i = 0; i < 3; i++) { if (i == (t & 3)) goto next; s += 10; next:; }
end:
  OUT(s);
}

D void swap(int*& a, int*& b) { int* c = a; a = b; b = c; }
D const int* find(const int* first, const int* last, int sign) {
  for (; first != last; ++first) if (*first * sign > 20) return first;
  return nullptr;
}
D void split(int v, int* low, int* high = nullptr) { *low = v & 3; if (high) *high = v >> 2; }

CASE(pointers) {
  const int* p = data + t; const int* q = &data[20];
  OUT(*p++); OUT(*++p); OUT(p[-1]); OUT(q - p); OUT(p < q); OUT(p == data + 4); OUT(2[p]); OUT(*(q - t));
  const int* hit = find(p, p + 3, t & 1 ? 1 : -1);
  OUT(hit ? hit - data : -1); OUT(!hit); OUT(hit != nullptr && *hit > 0);
  int a[4] = {1, 2, 3, 4}, b[4] = {5, 6, 7, 8}, *front = a, *back = b;
  for (int i = 0; i < t; i++) { back[i & 3] = front[(i + 1) & 3] * 2; swap(front, back); }
  OUT(front[0] + 100 * back[1]); OUT(front == a);
  int x = 1, y = 2, *chosen = t & 1 ? &x : t & 2 ? &y : a + 1;
  *chosen += 10; OUT(x + 100 * y + 10000 * a[1]);
  const int* mixed = t & 1 ? data : b; OUT(mixed[2]);
  split(data[t], &x); split(t, &x, &y); OUT(x + 10 * y);
  int** twice = &chosen; **twice = 3; OUT(x + y);
  int* rows[3] = {a, b, &x}; *rows[t % 3] = 77; OUT(a[0] + b[0] + x);
  const int* previous = nullptr;
  for (int i = 0; i < 3; i++) { if (previous) OUT(*previous); previous = data + t * i; }
  const void* raw = data + t; OUT(*(const int*)((const char*)raw + 8));
  OUT((unsigned long)(data + t) % 16);
}

D int sum_of_row(const int (*rows)[3], int row) { int s = 0; for (int v : rows[row]) s += v; return s; }
D int last(int values[], int n) { return values[n - 1]; }
template <class T, int N> D constexpr int length(const T (&)[N]) { return N; }
constexpr int PRIMES[] = {2, 3, 5, 7, 11, 13, 17, 19};

CASE(arrays) {
  int m[2][3] = {{1, 2}, {data[t]}}, flat[2][2] = {1, 2, 3}, large[100] = {7};
  m[t & 1][t % 3] += 10;
  OUT(sum_of_row(m, 0)); OUT(sum_of_row(m, 1)); OUT((&m[0][0])[t % 3]); OUT(last(m[1], 3)); OUT(flat[1][t & 1]);
  OUT(large[t * 9]); OUT(length(large)); OUT(sizeof m / sizeof m[0]);
  for (auto& row : m) for (int& v : row) v *= 2;
  int* row = m[t & 1]; OUT(row[0]);
  static const short table[2][4] = {{1, -2, 3}, {4, 5, 6, -7}}; OUT(table[t >> 2][t & 3]); OUT(PRIMES[3]);
  char word[8] = "abc"; const char* text = "x\n\"\377yz01"; OUT(word[t]); OUT(text[t]);
  for (int d : {1, t, 3}) OUT(d);
  bool seen[8] = {}; seen[data[t] & 7] = true; OUT(seen[t] + seen[0]);
}

struct Vec {
  float x, y;
  D Vec() : x(1), y(2) {}
  D Vec(float x, float y = 5) : x(x), y(y) {}
  D explicit Vec(const int* p) : Vec(p[0], p[1]) { y += 1; }
  D Vec operator+(const Vec& o) const { return {x + o.x, y + o.y}; }
  D Vec& operator*=(float k) { x *= k; this->y *= k; return *this; }
  D Vec operator-() const { return Vec(-x, -y); }
  D float& operator[](int i) { return i ? y : x; }
  D explicit operator bool() const { return x > 0; }
  D static int count() { return 2; }
  static constexpr int SIZE = 8;
};
D Vec operator*(float k, Vec v) { return v *= k; }
struct Box { Vec low, high{3, 4}; int id = 7; int twice = id * 2; };
struct Plain { char tag; double weight; short pair[2]; };
struct Span { const int* data; int size; D const int& at(int i) const { return data[i % size]; } };

CASE(structs) {
  Vec a, b(data[t]), c(data + t), d = a + 2 * b;
  (d *= 2) *= 3; d[t & 1] += 1; c = -c;
  OUT(d.x); OUT(d.y); OUT(c.y); OUT(b ? 1 : 0); OUT(a.count() + Vec::SIZE + a.SIZE); OUT((a + c).x);
  Box box, other{{1, 1}, b, t}; OUT(box.low.y + box.high.x + box.twice); OUT(other.twice + other.high.x);
  Vec many[3]; many[t % 3] = b; Vec* p = &many[1]; p->y += 1; OUT(many[0].x + many[1].y + p[1].y);
  Plain plain[2] = {{'a', 2.5, {1, 2}}, 'b', 3.5, 4}, zero = Plain(), named = {.tag = 1, .weight = 4};
  plain[t & 1].pair[t >> 2] -= 9; zero = t < 2 ? zero : plain[t & 1];
  OUT(zero.tag + zero.weight * 2 + zero.pair[0] + 100 * zero.pair[1]); OUT(named.weight + named.pair[1]);
  Span spans[2] = {{data, 3}, {data + 8, 5}}; OUT(spans[t & 1].at(t));
  float* member = t & 1 ? &a.x : &a.y; *member = 9; OUT(a.x * 10 + a.y);
  auto [x, y] = a; auto& [low, high, id, twice] = box; id += x; x = 0; OUT(box.id + a.x + y);
}

struct Base { int a; D Base(int a) : a(a) {} D int doubled() const { return 2 * a; } };
struct Other { long b = 4; D void bump() { b++; } };
struct Empty { D int one() const { return 1; } };
struct Derived : Empty, Base, Other { int c; D Derived(int v) : Base(v), c(v + 1) {} D int all() { bump(); return doubled() + b + c + one(); } };
template <class T, int N> struct Stack : Empty {
  T items[N]; int size = 0;
  D void push(T v) { items[size++] = v; }
  D T pop() { return items[--size]; }
  template <int K> D T peek() const { return items[K]; }
};
struct Counted { int copies; D Counted() : copies(0) {} D Counted(const Counted& o) : copies(o.copies + 1) {} };
D int copies_of(Counted c) { return c.copies; }

CASE(classes) {
  Derived d(data[t]); OUT(d.all());
  Other* other = &d; other->bump(); OUT(static_cast<Derived*>(other)->b); Base sliced = d; OUT(sliced.a);
  Stack<int, 4> small; Stack<float, 50> large;
  for (int i = 0; i <= (t & 3); i++) { small.push(data[i]); large.push(i); }
  OUT(small.pop() + small.peek<0>() + small.one()); OUT(large.pop() + large.size);
  Counted first, second = first; OUT(copies_of(second));
}

CASE(punning) {
  float x = data[t] * 0.5f;
  OUT(*(int*)&x); OUT(reinterpret_cast<unsigned&>(x) >> 23); OUT((int&)x);
  union { unsigned word; unsigned char bytes[4]; float real; } u;
  u.real = x; OUT(u.bytes[3]); u.bytes[t & 3] = 1; OUT(u.word);
  union Wide { double d; int2 halves; } w = {x}; OUT(w.halves.y);
  struct { int tag; union { int i; float f; }; } tagged; tagged.f = x; OUT(tagged.i);
  float4 v; for (int i = 0; i < 4; i++) ((float*)&v)[i] = data[t + i]; OUT(v.x + v.w);
  int2 packed; for (int i = 0; i < 4; i++) ((short*)&packed)[i] = data[t + i]; OUT(packed.x); OUT(packed.y);
  int4 quad = reinterpret_cast<const int4*>(data)[t]; OUT(quad.x - quad.w); OUT(((const int2*)data)[t].y);
  OUT(((const unsigned char*)data)[t * 3]); OUT(((const short*)data)[t]); OUT(((const long long*)data)[t]);
  alignas(16) int local[8] = {}; *(int4*)&local[4] = quad; ((char*)local)[t] = 1; OUT(local[0] + local[1] + local[5]);
}

template <class F> D int apply(F f, int v) { return f(v); }
template <int N> D int power(int x) { if constexpr (N == 0) return 1; else return x * power<N - 1>(x); }
template <class... T> D int total(T... v) { return (v + ... + 0) + sizeof...(T); }
template <class T> D T larger(const T& a, const T& b) { return a < b ? b : a; }
template <> D long larger<long>(const long&, const long&) { return -1; }
D constexpr int factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
struct Adder { int k; D int operator()(int v) const { return v + k; } D int through() { return [=] { return k; }(); } };
D auto adder(int k) { return [k](int v) { return v + k; }; }
D int negated(int v) { return -v; }
D int squared(int v) { return v * v; }
template <int (*F)(int)> D int with(int v) { return F(v); }
namespace outer::inner { D int scaled(int v, int by = factorial(3)) { return v * by; } }

CASE(templates_and_lambdas) {
  int a = data[t], calls = 0, pair[2] = {1, 2}; int& alias = a;
  auto by_value = [=](int v) { return v + alias + pair[1]; };
  auto by_reference = [&](auto v) { calls++; return v + a; };
  auto counter = [n = a * 2]() mutable { return n++; };
  a += 100; pair[1] = 0;
  OUT(by_value(1)); OUT(by_reference(1)); OUT(by_reference(1.5) * 2); counter(); OUT(counter());
  for (int i = 0; i < t; i++) apply(by_reference, i);
  OUT(calls); OUT([&] { return [&] { return a + t; }(); }());
  OUT(apply(Adder{t}, 1)); OUT(Adder{t}.through()); OUT(adder(t)(2)); OUT(power<3>(a)); OUT(total(a, t, 1));
  OUT(larger(a, 100)); OUT(larger(1L, 2L)); OUT(factorial(5)); OUT(outer::inner::scaled(t));
  int (*chosen)(int) = t & 1 ? negated : &squared; OUT(chosen(a)); OUT((*chosen)(2)); OUT(apply(negated, t)); OUT(with<squared>(t));
  const int& extended = a + 1; a = 0; OUT(extended);
}

struct Steps {
  struct Iterator {
    int at, step;
    D int operator*() const { return at; }
    D void operator++() { at += step; }
    D bool operator!=(int stop) const { return at < stop; }
  };
  int start, stop, step;
  D Iterator begin() const { return {start, step}; }
  D int end() const { return stop; }
};
template <class T, int N> struct Row { T items[N]; D T* begin() { return items; } D T* end() { return items + N; } };
template <class R> D int summed(R& range) { int s = 0; for (auto v : range) s += v; return s; }

CASE(ranges) {
  Row<int, 3> row = {{1, 2, t}}; int plain[2] = {t, 5};
  #pragma unroll
  for (int& v : row) v *= 3;
  if (t & 1)
    for (int i :  // Over two lines.
         Steps{t, 20, 3})
      for (int v : row) { if (v == 6) continue; if (i > 15) break; OUT(v + i); }
  else OUT(-1);
  OUT(summed(row)); OUT(summed(plain));
}

struct P { int x, y; };
struct Ptr {
  P* p;
  D P* operator->() const { return p; }
  D P& operator*() { return *p; }
  D Ptr operator++(int) { Ptr o = *this; ++p; return o; }
};

CASE(smart_pointers) {
  P a[2] = {{1, t}, {3, 4}}; Ptr q{a}; q++->x += 5; OUT(q->x + a[0].x);
  (*q).y = 9; OUT(a[1].y);
}

struct M {
  int v;
  D operator int() const { return v; }
  D friend M operator-(M a, M b) { return {a.v - b.v}; }
  D M& operator=(int k) { v = 2 * k; return *this; }
};

CASE(conversion_operators) {
  M m{t}; int i = m; m = 4; OUT(i + m); OUT(m - M{1}); OUT(data[m]);
  switch (m) { case 8: OUT(1); } OUT(m ? 1 : 2);
}

D int& pick(int& a, int& b, bool c) { if (c) return a; return b; }
D const int& lesser(const int& a, const int& b) { return b < a ? b : a; }

CASE(references) {
  int a = 1, b = 2; for (int i = 0; i < 3; i++) pick(a, b, data[t + i] > 0) += 10; OUT(a * 100 + b);
  OUT(lesser(data[t], 3)); OUT(t & 1 ? lesser(a + 1, b) : 0);
  int&& r = a + 1; r++; OUT(r);
  std::swap(a, b); OUT(a);
  P p{1, 2}, q{3, 4}; const P& s = t & 1 ? p : q; p.x = 7; OUT(s.x); OUT((t & 2 ? p : P{8, 9}).y);
}

struct Tagged : P { int z; };

CASE(aggregates_with_bases) {
  Tagged g{{1, 2}, t}, h = {4, 5, 6}, e{}; OUT(g.y + g.z + h.y + e.x); OUT(offsetof(P, y));
  OUT(alignof(double));
}

template <class T> struct Acc {
  T s = T(3); int n{2};
  D void add(T v, T w = T(2)) { s += v * w; n++; }
  static constexpr T K[2] = {5, 6};
};

CASE(defaults_in_templates) {
  Acc<float> a; a.add(t); OUT(a.s + a.n); OUT(Acc<int>::K[t & 1]);
  Acc<int> b{}; OUT(b.s);
  Acc<long> c[2]; OUT(c[1].n);
  Acc<short> d{9}; OUT(d.s + d.n);
}

template <class T> struct V3 { T x, y, z; D V3() : x(1), y(2), z(3) {} D V3(T s) : x(s), y(s), z(s) {} };
struct Ray { V3<float> o, d; int n; };

CASE(implicit_constructors_of_templates) {
  Ray r; OUT(r.d.z);
}

struct Ray2 { V3<float> o; int n; D Ray2(int n) : n(n) {} };

CASE(members_that_a_constructor_leaves_out) {
  Ray2 r(t); OUT(r.o.z + r.n);
}

template <class T> struct B0 { T b; D T get() const { return b; } };
template <class T> struct D0 : B0<T> { T c; D D0(T v) : B0<T>{v}, c(v + 1) {} };

CASE(bases_that_depend_on_a_template) {
  D0<int> d(t); OUT(d.get() + d.c);
}

template <class S> struct Crtp { D int run() { return static_cast<S*>(this)->impl() + 1; } };
struct Impl : Crtp<Impl> { int k; D int impl() { return k; } };

CASE(a_base_that_knows_its_heir) {
  Impl i; i.k = t; OUT(i.run());
}

struct L {
  int k;
  D int f() { auto a = [this] { return k++; }; auto b = [*this]() mutable { return k += 10; }; a(); return b() + k; }
};

CASE(captures) {
  L l{t}; OUT(l.f());
  P p{1, t}; auto g = [p, &r = p.x] { r = 5; return p.x + p.y; }; OUT(g()); OUT(p.x);
  auto h = g; OUT(h());
  const int c = 4; auto k = [] { return c; }; OUT(k());
}

template <int N, class F> D void unroll(F&& f) { if constexpr (N > 0) { unroll<N - 1>(f); f(std::integral_constant<int, N - 1>{}); } }
template <class F, class... A> D decltype(auto) fwd(F&& f, A&&... a) { return f(std::forward<A>(a)...); }

CASE(forwarding) {
  int s = 0, v[4]; unroll<4>([&](auto i) { v[i] = i.value * t; s += decltype(i)::value; }); OUT(s + v[3]);
  fwd([](int& a, int b) -> int& { return a += b; }, s, 2) *= 2; OUT(s);
}

constexpr P CORNERS[] = {{0, 1}, {2, 3}}; constexpr P ORIGIN{7, 8};
struct Sq { int v[8]; constexpr Sq() : v{} { for (int i = 0; i < 8; i++) v[i] = i * i; } };

CASE(constexpr_objects) {
  constexpr Sq sq; static constexpr Sq st; constexpr P c = CORNERS[1];
  OUT(sq.v[t] + st.v[t] + c.y + ORIGIN.y);
  constexpr int n = sq.v[2]; int a[n] = {}; OUT(a[3]);
}

CASE(standard_containers) {
  std::array<int, 3> a{1, t, 3}, b = {{4, 5, 6}}; for (auto& v : a) v++; b = a; OUT(b[1]);
  auto [x, y] = std::make_pair(t, 2.5); OUT(x + y * 2); OUT(std::max(t, 3));
}

CASE(odds_and_ends) {
  volatile int v = t; v += 2; OUT(v);
  const char* s = t & 1 ? "abc" : "xy"; int n = 0; while (s[n]) n++; OUT(n); OUT(0x1p3f + t); OUT(L'a' + t);
  int* z = 0; bool b = z; OUT(b); OUT(z == NULL);
  int a[3] = {}; a[t % 3]++; ++a[1]; OUT(a[1]); OUT(-2147483648 + t);
  unsigned long long big = ~0ull; OUT(big / (t + 2)); OUT((float)big > 0); OUT((double)(big - t) / 4);
  enum { A = 1, B = 2 }; OUT(A | B); OUT(sizeof(data[t++])); OUT(t);
  P p = (P){1, t}; OUT(p.y);
  int i{}; OUT(i);
  float f{2}; OUT(f);
}

CASE(pointers_in_arrays) {
  struct S { int* p; float w; }; int a = 1, b = 2; S s[2] = {{&a, 1}, {&b, 2}};
  for (int i = 0; i < t; i++) *s[i & 1].p += s[i & 1].w; OUT(a * 10 + b);
  int g[2][2] = {{1, 2}, {3, 4}}; int* rows[2] = {g[1], g[0]}; int** pp = rows; OUT(pp[t & 1][1]);
  int (*pa)[2] = g; pa++; OUT((*pa)[t & 1]); OUT(&g[1] - &g[0]);
}

struct Node { int v; Node* next; };

CASE(linked_lists) {
  Node c{3, nullptr}, b{2, &c}, a{1, t & 1 ? &b : &c}; int s = 0;
  for (Node* n = &a; n; n = n->next) s = s * 10 + n->v; OUT(s);
  Node pool[4]; Node* head = nullptr;
  for (int i = 0; i < (t & 3); i++) { pool[i] = {i + 1, head}; head = &pool[i]; }
  for (s = 0; head; head = head->next) s = s * 10 + head->v; OUT(s);
}

union U { int i; float f; D U(float f) : f(f) {} };
struct An { union { struct { int a, b; }; int v[2]; }; D An(int t) : a(t), b(2) {} };

CASE(unions) {
  U u(t); OUT(u.i);
  An n(t); OUT(n.v[0] + n.v[t & 1]);
  union { char c; int i; } z = {}; z.c = t; OUT(z.c);
  union { int i; char c[8]; } y = {t}; OUT(y.i);
  struct { char c; int i; } padded = {1, t}, copy; copy = padded; OUT(copy.i);
}

D int early(int t) { for (int i = 0; i < 9; i++) { for (int j = 0;; j++) { if (i * j > t + 3) return i * 10 + j; if (j == 2) break; } } return -1; }
D int bump(int& i) { return ++i; }

CASE(loops_that_hide_their_writes) {
  OUT(early(t));
  int s = 0; for (int i = 0; i < 9; i++) { if (i == t) bump(i); s += i; } OUT(s); int n = 5;
  for (int i = 0; i < n; i++, n--) s++; OUT(s);
  int k = 1; for (int i = 0; i < 20; i += k) k++; OUT(k);
  for (int i = 0; i < bump(n) - 4; i += 2) s++; OUT(n);
  int j = 0; for (; j < t; j++) {} OUT(j);
  for (int i = 0; i < 3; i++) { int i2 = i; { int i = 7; s += i + i2; } } OUT(s); int w = 0;
  while (w < 5) { int w2 = w; if (t == w2) { w += 2; } w++; } OUT(w); int prev = 0, cur = 1;
  for (int i = 0; i < t; i++) { int nx = prev + cur; prev = cur; cur = nx; } OUT(prev); int x = 1, y = 2;
  for (int i = 0; i < t; i++) { int h = x; x = y; y = h; } OUT(x * 10 + y);
}

struct Big { int v[40]; };
D Big make(int t) { Big b; for (int i = 0; i < 40; i++) b.v[i] = i + t; return b; }
D int sub(Big a, const Big& b) { a.v[1] *= 3; return a.v[1] - b.v[2]; }

CASE(large_structs) {
  Big a = make(t), b = a; b.v[t] = 0; OUT(a.v[t] + b.v[t]); OUT(sub(make(1), make(t))); OUT(sub(a, a));
  OUT(make(2).v[t]);
}

D int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }

CASE(recursion_on_constants) {
  OUT(fib(6) + t);
}

struct Z { int a; D Z() = default; }; struct W { Z z; int b = 1; };

CASE(value_initialisation) {
  Z z = Z(); W w{}; W u = W(); OUT(z.a + w.z.a + u.z.a + u.b);
  int x = t, &r = x; auto [p, q] = P{r, 2}; auto l = [p = p] { return p; }; OUT(l() + q);
  int arr[2] = {t, 2}; auto [m, n] = arr; OUT(m + n);
}

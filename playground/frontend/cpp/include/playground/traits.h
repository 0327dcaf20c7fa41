// <type_traits>. Most host headers bring it with them, so it is always there.
#pragma once

namespace std {

template <class T, T N> struct integral_constant {
  typedef T value_type;
  typedef integral_constant type;
  static constexpr T value = N;
  constexpr operator T() const { return N; }
  constexpr T operator()() const { return N; }
};
template <bool B> using bool_constant = integral_constant<bool, B>;
typedef bool_constant<true> true_type;
typedef bool_constant<false> false_type;
typedef decltype(nullptr) nullptr_t;
template <class...> using void_t = void;

template <bool If, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { typedef T type; };
template <bool If, class T = void> using enable_if_t = typename enable_if<If, T>::type;
template <bool If, class Then, class Else> struct conditional { typedef Then type; };
template <class Then, class Else> struct conditional<false, Then, Else> { typedef Else type; };
template <bool If, class Then, class Else> using conditional_t = typename conditional<If, Then, Else>::type;

#define __PG_TEST(name, ...) \
  template <class T> struct name : bool_constant<__VA_ARGS__> {}; \
  template <class T> constexpr bool name##_v = __VA_ARGS__;
#define __PG_RELATION(name) \
  template <class A, class B> struct name : bool_constant<__##name(A, B)> {}; \
  template <class A, class B> constexpr bool name##_v = __##name(A, B);
#define __PG_TRANSFORM(name, builtin) \
  template <class T> struct name { typedef builtin(T) type; }; \
  template <class T> using name##_t = typename name<T>::type;

// In CUDA, the 16-bit floats are classes.
template <class T> constexpr bool __pg_is_half = __is_same(__remove_cv(T), __half) || __is_same(__remove_cv(T), __nv_bfloat16);
__PG_TEST(is_floating_point, __is_floating_point(T) && !__pg_is_half<T>)
__PG_TEST(is_arithmetic, __is_arithmetic(T) && !__pg_is_half<T>)
__PG_TEST(is_signed, __is_signed(T) && !__pg_is_half<T>)
__PG_TEST(is_class, __is_class(T) || __pg_is_half<T>)
__PG_TEST(is_integral, __is_integral(T))
__PG_TEST(is_unsigned, __is_unsigned(T))
__PG_TEST(is_void, __is_void(T))
__PG_TEST(is_pointer, __is_pointer(T))
__PG_TEST(is_reference, __is_reference(T))
__PG_TEST(is_array, __is_array(T))
__PG_TEST(is_enum, __is_enum(T))
__PG_TEST(is_const, __is_const(T))
__PG_TEST(is_trivially_copyable, __is_trivially_copyable(T))
__PG_RELATION(is_same)
__PG_RELATION(is_base_of)
__PG_RELATION(is_convertible)
__PG_TRANSFORM(remove_const, __remove_const)
__PG_TRANSFORM(remove_volatile, __remove_volatile)
__PG_TRANSFORM(remove_cv, __remove_cv)
__PG_TRANSFORM(remove_cvref, __remove_cvref)
__PG_TRANSFORM(remove_reference, __remove_reference_t)
__PG_TRANSFORM(remove_pointer, __remove_pointer)
__PG_TRANSFORM(remove_extent, __remove_extent)
__PG_TRANSFORM(decay, __decay)
__PG_TRANSFORM(make_signed, __make_signed)
__PG_TRANSFORM(make_unsigned, __make_unsigned)
__PG_TRANSFORM(underlying_type, __underlying_type)

template <class T> __PG_INTRINSIC T&& declval();
template <class A, class B = A> struct common_type { typedef decay_t<decltype(true ? declval<A>() : declval<B>())> type; };
template <class A, class B = A> using common_type_t = typename common_type<A, B>::type;

}  // namespace std

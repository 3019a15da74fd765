/*
 * How DELAYQ_US, DELAYQ_MS and DELAYQ_SEC multiply. Include <delayq.h> instead: no name here is for
 * programs to use.
 *
 * A product that fits keeps the value that it has in the argument's own arithmetic. One that does
 * not becomes INT64_MAX or INT64_MIN, and NaN becomes INT64_MAX. The argument is evaluated once,
 * and a constant gives a constant.
 */
#ifndef DELAYQ_SATURATE_H
#define DELAYQ_SATURATE_H

#include <stdint.h>

/* clang-format off */

/* `limit` is the least count that is too large. Dividing by it suits signed and unsigned alike. */
#define DELAYQ_FROM_INTEGER_(n, unit, limit) \
    ((n) / (limit) == 0 ? DELAYQ_AS_(int64_t, n) * (unit) : (n) > 0 ? INT64_MAX : INT64_MIN)
#define DELAYQ_FROM_REAL_(product) \
    (DELAYQ_AS_(long double, product) <= -9223372036854775808.0L ? INT64_MIN : \
     DELAYQ_AS_(long double, product) < 9223372036854775808.0L ? DELAYQ_AS_(int64_t, product) : \
     INT64_MAX)

#define DELAYQ_FOR_INTEGER_(name, type) int64_t name(type n, int64_t unit) \
    { return DELAYQ_FROM_INTEGER_(n, unit, DELAYQ_AS_(type, INT64_MAX / unit + 1)); }
#define DELAYQ_FOR_REAL_(name, type) int64_t name(type n, int64_t unit) \
    { return DELAYQ_FROM_REAL_(n * DELAYQ_AS_(type, unit)); }

#define DELAYQ_IS_UNSIGNED_(n) ((1 ? 0 : +(n)) - 1 > 0)

/*
 * Neither mask changes a bit; they spare the caller warnings about sign. The first shows that an
 * unsigned count gives no negative result. The second hides the branches, and has g++ fold them.
 */
#define DELAYQ_TIMES_(n, unit) \
    ((DELAYQ_IS_UNSIGNED_(n) ? DELAYQ_PRODUCT_(n, unit) & INT64_MAX : DELAYQ_PRODUCT_(n, unit)) & -1)

#ifdef __cplusplus

#define DELAYQ_AS_(type, x) static_cast<type>(x)
#define DELAYQ_PRODUCT_(n, unit) (::delayq_times_((n) * 1LL, unit))

extern "C++" {
template <class Integer> constexpr DELAYQ_FOR_INTEGER_(delayq_times_, Integer)
constexpr DELAYQ_FOR_REAL_(delayq_times_, float)
constexpr DELAYQ_FOR_REAL_(delayq_times_, double)
constexpr DELAYQ_FOR_REAL_(delayq_times_, long double)
}

#else

#define DELAYQ_AS_(type, x) ((type)(x))

/* Not static, so that a C99 inline function may call them. They leave no symbol. */
#define DELAYQ_INLINE_ extern inline __attribute__((__gnu_inline__, __always_inline__))

DELAYQ_INLINE_ DELAYQ_FOR_INTEGER_(delayq_signed_times_, long long)
DELAYQ_INLINE_ DELAYQ_FOR_INTEGER_(delayq_unsigned_times_, unsigned long long)
DELAYQ_INLINE_ DELAYQ_FOR_REAL_(delayq_float_times_, float)
DELAYQ_INLINE_ DELAYQ_FOR_REAL_(delayq_double_times_, double)
DELAYQ_INLINE_ DELAYQ_FOR_REAL_(delayq_widest_times_, long double)

#define DELAYQ_CALL_(n, unit) (__extension__ _Generic(n, \
    long long: delayq_signed_times_, unsigned long long: delayq_unsigned_times_, \
    float: delayq_float_times_, double: delayq_double_times_, default: delayq_widest_times_)(n, unit))

/* Compilers warn about the branch that is not chosen too, so that one is given a harmless 0. */
#define DELAYQ_IF_REAL_(n, real, integer) \
    __builtin_choose_expr(__builtin_classify_type(n) == __builtin_classify_type(0.0), real, integer)
#define DELAYQ_FOLD_(n, unit) DELAYQ_IF_REAL_(n, \
    DELAYQ_FROM_REAL_(DELAYQ_IF_REAL_(n, n, 0.0) * (unit)), \
    DELAYQ_FROM_INTEGER_(DELAYQ_IF_REAL_(n, 0, n), unit, INT64_MAX / (unit) + 1))

/*
 * Folding repeats `n`. clang does it for a constant, and gcc for whatever has no side effect, which
 * lets a const variable initialize a static one.
 */
#define DELAYQ_PRODUCT_(n, unit) ((int64_t)__builtin_choose_expr( \
    __builtin_constant_p(((n) > 0) * 0), \
    DELAYQ_FOLD_((n) * 1LL, unit), DELAYQ_CALL_((n) * 1LL, unit)))

#endif

/* clang-format on */

#endif

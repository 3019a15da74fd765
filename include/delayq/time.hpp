/* Part of <delayq.hpp>: std::chrono times as the C library's nanoseconds. */
#ifndef DELAYQ_TIME_HPP
#define DELAYQ_TIME_HPP

#include <delayq.h>

#include <chrono>
#include <cmath>
#include <limits>
#include <numeric>
#include <type_traits>

/*
 * Objects that were built with different releases' headers must not share inline functions, so a
 * release that changes a class renames the inner namespace.
 */
namespace dq
{
inline namespace v1_3
{

/* Stands for whichever clock a queue has. Read it with queue::now. */
struct queue_clock {
};
using time_point = std::chrono::time_point<queue_clock, std::chrono::nanoseconds>;

namespace detail
{

inline int64_t sum(int64_t a, int64_t b) noexcept
{
    int64_t result = 0;
    if (__builtin_add_overflow(a, b, &result))
        return b > 0 ? DELAYQ_NEVER : INT64_MIN;
    return result;
}

template <class Float, class Rep, class Period>
Float float_nanoseconds(std::chrono::duration<Rep, Period> span)
{
    return static_cast<Float>(span.count()) *
           (static_cast<Float>(Period::num) * 1000000000 / static_cast<Float>(Period::den));
}

/* As std::chrono::ceil, which overflows where this saturates. */
template <class Rep, class Period> int64_t nanoseconds(std::chrono::duration<Rep, Period> span)
{
    constexpr int64_t common = std::gcd(Period::den, std::nano::den);
    constexpr int64_t scale = std::nano::den / common;
    constexpr int64_t ticks = Period::den / common;
    if constexpr (std::numeric_limits<Rep>::is_integer &&
                  Period::num <= INT64_MAX / scale / ticks) {
        /* So many `ticks` last exactly `length` nanoseconds. */
        constexpr int64_t length = Period::num * scale;
        using wide = std::common_type_t<Rep, int64_t>;
        wide whole = span.count() / wide{ticks};
        if (whole > wide{INT64_MAX / length})
            return DELAYQ_NEVER;
        if (std::numeric_limits<wide>::is_signed && whole < static_cast<wide>(INT64_MIN / length))
            return INT64_MIN;
        int64_t rest = static_cast<int64_t>(span.count() % wide{ticks}) * length;
        return sum(static_cast<int64_t>(whole) * length, rest / ticks + (rest % ticks > 0));
    } else {
        auto whole = std::ceil(float_nanoseconds<std::common_type_t<Rep, double>>(span));
        if (whole < -0x1p63)
            return INT64_MIN;
        return whole < 0x1p63 ? static_cast<int64_t>(whole) : DELAYQ_NEVER;
    }
}

/* The two times may have no common type that holds both, so they are not simply subtracted. */
template <class Clock, class Duration>
int64_t nanoseconds_until(std::chrono::time_point<Clock, Duration> when)
{
    auto then = when.time_since_epoch();
    auto now = Clock::now().time_since_epoch();
    if (nanoseconds(then) == DELAYQ_NEVER && nanoseconds(now) != DELAYQ_NEVER)
        return DELAYQ_NEVER;
    return nanoseconds(std::chrono::duration<long double, std::nano>(
        float_nanoseconds<long double>(then) - float_nanoseconds<long double>(now)));
}

} // namespace detail
} // namespace v1_3
} // namespace dq

#endif

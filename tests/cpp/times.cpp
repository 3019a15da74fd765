/* How durations and time points become deadlines. */
#include "check.hpp"

using std::chrono::duration;
using std::chrono::steady_clock;
using std::chrono::system_clock;

template <class When> static int64_t deadline_in(dq::queue<int> &queue, When when)
{
    delayq_item item{};
    REQUIRE(delayq_get(queue.native_handle(), queue.offer(when, 0), &item) >= 0);
    return item.deadline;
}

/* On a clock that stands at 0. */
template <class When> static int64_t deadline(When when)
{
    dq::queue<int> queue(manual());
    return deadline_in(queue, when);
}

TEST(whole_numbers_are_exact_and_round_up)
{
    REQUIRE(deadline(90min) == DELAYQ_SEC(5400));
    REQUIRE(deadline(duration<uint8_t, std::milli>(255)) == DELAYQ_MS(255));
    REQUIRE(deadline(duration<int32_t>::min()) == DELAYQ_SEC(INT32_MIN));
    REQUIRE(deadline(duration<int64_t, std::pico>(1)) == 1);
    REQUIRE(deadline(duration<int64_t, std::pico>(-1999)) == -1);
    REQUIRE(deadline(duration<uint64_t, std::pico>::max()) == 18446744073709552);
    REQUIRE(deadline(duration<int64_t, std::atto>::min()) == -9223372036);
    REQUIRE(deadline(duration<int, std::ratio<1, 3>>(1)) == 333333334);
    REQUIRE(deadline(duration<int64_t, std::ratio<1, 3>>(27000000001)) == 9000000000333333334);
    REQUIRE(deadline(std::chrono::nanoseconds(INT64_MAX - 1)) == INT64_MAX - 1);
    REQUIRE(deadline(9223372036s) == DELAYQ_SEC(9223372036));
}

TEST(what_does_not_fit_saturates)
{
    REQUIRE(deadline(9223372037s) == DELAYQ_NEVER);
    REQUIRE(deadline(std::chrono::seconds::max()) == DELAYQ_NEVER);
    REQUIRE(deadline(std::chrono::hours::min()) == INT64_MIN);
    REQUIRE(deadline(duration<uint64_t, std::nano>::max()) == DELAYQ_NEVER);
    REQUIRE(deadline(duration<int64_t, std::ratio<1, 3>>(27670116111)) == DELAYQ_NEVER);
    REQUIRE(deadline(duration<int64_t, std::ratio<1, 7>>(64563604258)) == DELAYQ_NEVER);
    REQUIRE(deadline(duration<int, std::exa>(1)) == DELAYQ_NEVER);
    REQUIRE(deadline(duration<int, std::exa>(0)) == 0);
    dq::queue<int> queue;
    REQUIRE(deadline_in(queue, std::chrono::nanoseconds(INT64_MAX - 1)) == DELAYQ_NEVER);
    REQUIRE(deadline_in(queue, std::chrono::seconds::min()) < 0);
}

TEST(floating_point_rounds_up_and_saturates)
{
    REQUIRE(deadline(1.5s) == DELAYQ_MS(1500));
    REQUIRE(deadline(duration<float, std::nano>(0.25F)) == 1);
    REQUIRE(deadline(duration<double, std::nano>(-1.5)) == -1);
    REQUIRE(deadline(duration<double, std::nano>(0x1p63)) == DELAYQ_NEVER);
    REQUIRE(deadline(duration<float>::max()) == DELAYQ_NEVER);
    REQUIRE(deadline(duration<long double>::min()) == INT64_MIN);
    REQUIRE(deadline(duration<double>(INFINITY)) == DELAYQ_NEVER);
    REQUIRE(deadline(duration<double>(-INFINITY)) == INT64_MIN);
    REQUIRE(deadline(duration<double>(NAN)) == DELAYQ_NEVER);
}

#ifdef __SIZEOF_INT128__
__extension__ using int128 = __int128;

template <class Rep, intmax_t Num, intmax_t Den> static void compare_with_wide_arithmetic()
{
    uint64_t state = 1;
    for (int i = 0; i < 5000; i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        auto count = static_cast<Rep>(static_cast<int64_t>(state) >> i % 64);
        int128 product = int128{count} * Num * 1000000000;
        int128 exact = product / Den + (product % Den > 0);
        int128 fitted = exact > INT64_MAX ? INT64_MAX : exact < INT64_MIN ? INT64_MIN : exact;
        REQUIRE(deadline(duration<Rep, std::ratio<Num, Den>>(count)) == fitted);
    }
}

TEST(any_count_agrees_with_128_bit_arithmetic)
{
    compare_with_wide_arithmetic<int64_t, 1001, 30000>();
    compare_with_wide_arithmetic<uint64_t, 1, INT64_C(1) << 32>();
    compare_with_wide_arithmetic<int128, 7, 3000000000000>();
    REQUIRE(deadline(duration<int128, std::atto>(int128{1} << 90)) == 1237940039285380275);
    REQUIRE(deadline(duration<int128, std::nano>(int128{1} << 64)) == DELAYQ_NEVER);
}
#endif

TEST(a_time_point_of_the_queues_own_clock_is_exact)
{
    dq::queue<int> steady;
    auto soon = steady_clock::now() + 1h;
    REQUIRE(deadline_in(steady, soon) * 1ns == soon.time_since_epoch());
    REQUIRE(std::chrono::abs(steady.now().time_since_epoch() + 1h - soon.time_since_epoch()) < 20s);
    delayq_options options{};
    options.clock = DELAYQ_CLOCK_REALTIME;
    dq::queue<int> wall(options);
    REQUIRE(deadline_in(wall, system_clock::from_time_t(86400)) == DELAYQ_SEC(86400));
    REQUIRE(deadline(dq::time_point(5ns) + 0.5s) == 500000005);
}

namespace
{

/* It stands still, `Seconds` from its epoch. */
template <int64_t Seconds> struct stopped_clock {
    using duration = std::chrono::milliseconds;
    using time_point = std::chrono::time_point<stopped_clock>;

    static time_point now()
    {
        return time_point(Seconds * 1s);
    }
};

} // namespace

TEST(a_time_point_of_another_clock_stands_for_the_time_left)
{
    int64_t left = deadline(system_clock::now() + 1h);
    REQUIRE(left > DELAYQ_SEC(3580) && left < DELAYQ_SEC(3620));
    REQUIRE(deadline(stopped_clock<-1000>::now() + 1ms) == DELAYQ_MS(1));
    /* Nanoseconds cannot count from the year 1601 to today. */
    REQUIRE(deadline(stopped_clock<13400000000>::now() + 1s) == DELAYQ_SEC(1));
    REQUIRE(deadline(stopped_clock<13400000000>::time_point::max()) == DELAYQ_NEVER);
    REQUIRE(deadline(system_clock::time_point::max()) == DELAYQ_NEVER);
    REQUIRE(deadline(steady_clock::time_point::max()) == DELAYQ_NEVER);
    REQUIRE(deadline(system_clock::time_point::min()) == INT64_MIN);
    REQUIRE(deadline(steady_clock::now() + duration<double>(NAN)) == DELAYQ_NEVER);
}

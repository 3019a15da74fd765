/* delayq_duration and the macros for units: numbers from outside, as nanoseconds. */
#include "support/check.h"

#define SAME assert_equal
#include "support/units.h"

#include <float.h>

TEST(the_macros_keep_a_product_that_fits)
{
    check_products_that_fit();
}

TEST(the_macros_saturate)
{
    check_products_that_saturate();
}

TEST(the_macros_evaluate_their_argument_once_and_keep_a_constant_constant)
{
    check_use_of_the_argument();
}

TEST(a_const_variable_can_initialize_a_static_one)
{
    const int whole = 5;
    const double part = 0.5;
    static const int64_t times[] = {DELAYQ_MS(whole), DELAYQ_MS(part)};
    assert_equal(times[0], 5000000);
    assert_equal(times[1], 500000);
}

TEST(a_count_of_units_agrees_with_the_macros)
{
    for (int count = -1000; count <= 1000; count++) {
        assert_equal(delayq_duration(count, 1), count);
        assert_equal(delayq_duration(count, DELAYQ_US(1)), DELAYQ_US(count));
        assert_equal(delayq_duration(count, DELAYQ_MS(1)), DELAYQ_MS(count));
        assert_equal(delayq_duration(count, DELAYQ_SEC(86400)), DELAYQ_SEC(86400) * count);
    }
    assert_equal(delayq_duration(1e300, 0), 0);
    assert_equal(delayq_duration(-0.0, DELAYQ_SEC(1)), 0);
}

/* A double holds 0.07 as a little more, and 1.001 as a little less. */
TEST(a_decimal_fraction_means_what_was_written)
{
    for (int ms = -20000; ms <= 20000; ms++) {
        volatile double seconds = ms / 1000.0;
        assert_equal(delayq_duration(seconds, DELAYQ_SEC(1)), DELAYQ_MS(ms));
    }
}

TEST(part_of_a_nanosecond_goes_to_the_nearest)
{
    assert_equal(delayq_duration(1.49, 1), 1);
    assert_equal(delayq_duration(1.51, 1), 2);
    assert_equal(delayq_duration(-1.49, 1), -1);
    assert_equal(delayq_duration(-1.51, 1), -2);
    assert_equal(delayq_duration(DBL_MIN, DELAYQ_SEC(1)), 0);
}

TEST(it_saturates)
{
    const double too_many[] = {9223372037, 1e10, 0x1p63, 0x1p64, 1e300, DBL_MAX, INFINITY};
    for (int i = 0; i < COUNT_OF(too_many); i++) {
        assert_equal(delayq_duration(too_many[i], DELAYQ_SEC(1)), DELAYQ_NEVER);
        assert_equal(delayq_duration(-too_many[i], DELAYQ_SEC(1)), INT64_MIN);
        assert_equal(delayq_duration(too_many[i], DELAYQ_SEC(-1)), INT64_MIN);
    }
    assert_equal(delayq_duration(0x1p63, 1), DELAYQ_NEVER);
    assert_equal(delayq_duration(-0x1p63, 1), INT64_MIN);
    assert_equal(delayq_duration(1, INT64_MAX), INT64_MAX);
    assert_equal(delayq_duration(2, INT64_MAX), INT64_MAX);
    assert_equal(delayq_duration(-1, INT64_MIN), INT64_MAX);
}

TEST(it_does_not_saturate_before_that)
{
    assert_equal(delayq_duration(0x1p63 - 1024, 1), INT64_MAX - 1023);
    assert_equal(delayq_duration(1024 - 0x1p63, 1), INT64_MIN + 1024);
    assert_equal(delayq_duration(9223372036, DELAYQ_SEC(1)), DELAYQ_SEC(9223372036));
}

TEST(not_a_number_means_never)
{
    assert_equal(delayq_duration(NAN, DELAYQ_SEC(1)), DELAYQ_NEVER);
    assert_equal(delayq_duration(-NAN, DELAYQ_SEC(1)), DELAYQ_NEVER);
    assert_equal(delayq_duration(NAN, DELAYQ_SEC(-1)), DELAYQ_NEVER);
    assert_equal(delayq_duration(NAN, 0), DELAYQ_NEVER);
}

TEST(a_huge_delay_from_outside_does_not_fire_at_once)
{
    advance(1);
    assert_ok(delayq_offer(queue, delayq_duration(1e13, DELAYQ_MS(1)), data_of(1), NULL));
    assert_ok(delayq_offer(queue, delayq_duration(-1e13, DELAYQ_MS(1)), data_of(2), NULL));
    advance(INT64_MAX);
    assert_delivers(2);
}

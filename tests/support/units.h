/* What DELAYQ_US, DELAYQ_MS and DELAYQ_SEC give, for C and for C++. It needs a macro SAME(a, b). */
#ifndef TESTS_UNITS_H
#define TESTS_UNITS_H

#include <delayq.h>
#include <math.h>

/* As a constant, and as a variable of that type. */
#define GIVES(macro, type, n, expected)                                                            \
    do {                                                                                           \
        static const int64_t folded = macro((type)(n));                                            \
        volatile type variable = (type)(n);                                                        \
        SAME(folded, expected);                                                                    \
        SAME(macro(variable), expected);                                                           \
    } while (0)

static inline void check_products_that_fit(void)
{
    GIVES(DELAYQ_SEC, int, INT32_MIN, INT64_C(-2147483648000000000));
    GIVES(DELAYQ_SEC, unsigned, UINT32_MAX, INT64_C(4294967295000000000));
    GIVES(DELAYQ_MS, unsigned char, 255, 255000000);
    GIVES(DELAYQ_US, int64_t, 9223372036854775, INT64_C(9223372036854775000));
    GIVES(DELAYQ_US, int64_t, -9223372036854775, INT64_C(-9223372036854775000));
    GIVES(DELAYQ_US, uint64_t, 9223372036854775, INT64_C(9223372036854775000));
    GIVES(DELAYQ_MS, double, 1.5, 1500000);
    GIVES(DELAYQ_US, float, -0.25, -250);
    GIVES(DELAYQ_SEC, long double, 0.5, 500000000);
    GIVES(DELAYQ_SEC, double, 9223372036, INT64_C(9223372036000000000));
}

static inline void check_products_that_saturate(void)
{
    GIVES(DELAYQ_MS, int64_t, 10000000000000, DELAYQ_NEVER);
    GIVES(DELAYQ_MS, int64_t, INT64_MAX, DELAYQ_NEVER);
    GIVES(DELAYQ_US, int64_t, 9223372036854776, DELAYQ_NEVER);
    GIVES(DELAYQ_US, int64_t, -9223372036854776, INT64_MIN);
    GIVES(DELAYQ_SEC, int64_t, INT64_MIN, INT64_MIN);
    GIVES(DELAYQ_US, uint64_t, 9223372036854776, DELAYQ_NEVER);
    GIVES(DELAYQ_SEC, uint64_t, UINT64_MAX, DELAYQ_NEVER);
    GIVES(DELAYQ_SEC, float, 1e10, DELAYQ_NEVER);
    GIVES(DELAYQ_SEC, double, -1e100, INT64_MIN);
    GIVES(DELAYQ_MS, double, INFINITY, DELAYQ_NEVER);
    GIVES(DELAYQ_MS, long double, 1e100, DELAYQ_NEVER);
    volatile double unknown = (double)NAN;
    SAME(DELAYQ_MS(unknown), DELAYQ_NEVER);
}

enum {
    A_CONSTANT = DELAYQ_US(2 + 1)
};

static inline void check_use_of_the_argument(void)
{
    int count = 1;
    int64_t product = DELAYQ_MS(count++);
    SAME(product, 1000000);
    SAME(count, 2);
    char array[DELAYQ_US(1)] = {0};
    SAME((int64_t)sizeof(array) + A_CONSTANT, 4000);
}

#endif

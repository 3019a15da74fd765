/* An assertion for the test programs that do without cmocka, in C or C++. */
#ifndef TESTS_EXPECT_H
#define TESTS_EXPECT_H

#include <err.h>

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition))                                                                          \
            errx(1, "%s:%d: expected %s", __FILE__, __LINE__, #condition);                         \
    } while (0)

#endif

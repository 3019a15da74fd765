/* Mixes the bits of a number. */
#ifndef DQ_HASH_H
#define DQ_HASH_H

#include <stdint.h>

/* It looks random, and no two numbers give the same. */
static inline uint64_t dq_hash(uint64_t number)
{
    for (int round = 0; round < 2; round++) {
        number *= UINT64_C(0x9E3779B97F4A7C15); /* 2^64 divided by the golden ratio. */
        number ^= number >> 32;
    }
    return number;
}

#endif

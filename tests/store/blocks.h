/* Watches the blocks of memory that the library asks for. Linking blocks.c puts it in place. */
#ifndef TESTS_BLOCKS_H
#define TESTS_BLOCKS_H

#include <stdbool.h>
#include <stddef.h>

/* A test zeroes it to start counting. */
extern struct requests {
    int resizes;
    int mappings;  /* Made or resized. */
    size_t copied; /* At most: the sizes of the blocks that were made in the C heap. */
    size_t largest_mapping;
    size_t longest_extension;
    int large;      /* New blocks of many pages. */
    int last_large; /* If not 0, a new one after so many fails. */
} requests;

/* The sizes of the blocks that it has now. */
size_t allocated_bytes(void);
/* The pages of its large blocks that are really in memory, or that have at least been read. */
size_t resident_bytes(void);
/* How many blocks have changed since the last call. */
int changed_blocks(void);
/* By mlock. Returns whether it could. */
bool lock_blocks(void);

#endif

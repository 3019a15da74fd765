/* An array that grows to hold a row for any descriptor. */
#include "../platform.h"

#include "table.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

int dq_table_make_room(struct table *table, int index, size_t row_size)
{
    if (index < table->size)
        return 0;
    /* This keeps the size in bytes within an int, which epoll_wait also requires. */
    if (index >= INT_MAX / 2 / (int)row_size)
        return -ENOMEM;
    size_t size = 2 * (size_t)index + 1;
    struct table old = *table;
    size_t old_bytes = (size_t)old.size * row_size;
    char *rows = malloc(size * row_size);
    if (!rows)
        return -ENOMEM;
    if (old.rows)
        memcpy(rows, old.rows, old_bytes);
    memset(rows + old_bytes, 0, size * row_size - old_bytes);
    /* Not realloc: another thread may fork at any point, and its child then frees `table->rows`. */
    *table = (struct table){rows, (int)size};
    atomic_signal_fence(memory_order_seq_cst);
    free(old.rows);
    return 0;
}

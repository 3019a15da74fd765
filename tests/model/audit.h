/* All that the model knows of the library's insides. */
#ifndef TESTS_AUDIT_H
#define TESTS_AUDIT_H

#include <delayq.h>

/* Returns the first broken invariant, or NULL. It changes nothing. */
const char *audit_queue(const delayq *queue, size_t pending, size_t held);
/* The deadline after the head's, or DELAYQ_NEVER. There must be a head. */
int64_t second_deadline(delayq *queue);
/* For a new queue. */
void make_ids_wrap_after(delayq *queue, uint64_t offers);

#endif

/* Keeps the ids of different queues apart. */
#ifndef DQ_SEED_H
#define DQ_SEED_H

#include <stdint.h>

/* A number that is unrelated to any other queue's, in any process. It is no secret. */
uint64_t dq_id_seed(const void *queue);

#endif

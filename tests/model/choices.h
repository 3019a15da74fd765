/* Turns the input's bytes into choices. */
#ifndef TESTS_CHOICES_H
#define TESTS_CHOICES_H

#include "list.h"

void choices_reset(const uint8_t *bytes, size_t size);
bool has_bytes_left(void);
/* While this is on, seeded numbers stand in for the input, so that one byte can ask for much. */
void make_up_bytes(bool on);

/* 0 once the input has ended. */
int next_byte(void);
int64_t next_delay(void);
/* The head, a held item, any pending item, one that may be long gone, or one whose id is 0. */
struct record *next_record(void);

#endif

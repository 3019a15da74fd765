/* The steps that call the library. Each checks the result against the ledger, and enters it. */
#ifndef TESTS_STEPS_H
#define TESTS_STEPS_H

#include "ledger.h"

static inline int64_t span_of(struct step step)
{
    return step.ms == NEVER_MS ? DELAYQ_NEVER : DELAYQ_MS(step.ms);
}

static inline struct delayq_token *token_of(int thread)
{
    return ledger.calls[thread].has_token ? &ledger.token : NULL;
}

/* steps_change.c */
int add_item(int thread, struct step step);
void move_item(int thread, struct step step);
int retry_item(int thread, struct entry *entry, int64_t delay);
void remove_item(struct entry *entry);
int cancel_item(int thread, struct step step);
void clear_items(void);

/* steps_consume.c */
void take(int thread, struct step step);
void ask_for_descriptor(void);
void watch(int thread, struct step step);
/* By the step DONE, FINISH or RETRY. Returns a refusal, or 0. */
int end_holds_by(int thread, struct step step);
void end_holds(int thread);
int flush(int thread, struct step step);

/* steps_look.c */
void look(int how);

#endif

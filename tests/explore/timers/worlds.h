/*
 * What the timers should do, kept apart from the library. A postponement takes no lock, so the
 * order in which calls take effect cannot be seen from outside. Instead there is one world for each
 * order that is still possible. Each result rules some out, and a run fails when none is left.
 */
#ifndef TESTS_WORLDS_H
#define TESTS_WORLDS_H

#include "script.h"

/* From a dispatch that found nothing more to run. */
#define NONE_DUE TIMERS

/* A thread's call, with its times on the queue's clock. */
struct request {
    enum verb verb;
    int timer;
    int64_t time;
    int64_t period;
};

void reset_worlds(const struct script *script, int64_t slack);

/* A RUN or a DISPATCH is answered by the number of the timer whose function is called. */
void note_request(int thread, struct request request);
/* A function has returned to the RUN or DISPATCH that called it. */
void note_return(int thread, struct request request, int timer);
/* `deadline` is that of a GET or a PEEK. */
void note_answer(int thread, int result, int64_t deadline);

/* Every thread is asleep, so no call is half done, and none may be waiting for nothing. */
void check_worlds_at_rest(void);

#endif

/* Numbered stacks to switch among. Number MOST_THREADS is the program's own. */
#ifndef TESTS_COROUTINE_H
#define TESTS_COROUTINE_H

/* A whole number of pages, on any processor. */
#define STACK_SIZE 65536

char *coroutine_stack(int number);
/* The coroutine on whose stack it lies, or -1. */
int coroutine_of(const void *address);

/* `start` must not return. */
void coroutine_prepare(int number, void (*start)(void));
void coroutine_switch(int from, int to);
/* Runs the cleanups that -fexceptions has put in the current stack's frames, and then `finish`. */
_Noreturn void coroutine_unwind(void (*finish)(void));

#endif

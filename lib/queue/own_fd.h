/* The descriptors that the library opens for itself. */
#ifndef DQ_OWN_FD_H
#define DQ_OWN_FD_H

/*
 * Takes the result of a call that opens a descriptor, and returns one above 2, or a negative errno.
 * A program that was started with 0, 1 or 2 closed may still read, write or replace them.
 */
int dq_own_fd(int opened);

/* Ignores a negative `fd`, and is not a cancellation point. */
void dq_close_fd(int fd);

#endif

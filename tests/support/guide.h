/* The functions that the guide's pages define. */
#ifndef TESTS_GUIDE_H
#define TESTS_GUIDE_H

#include <delayq.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>

struct connection;
struct connection *open_connection(delayq *queue, int fd);
void heard_from(struct connection *connection);
void close_connection(struct connection *connection);

void run_worker(delayq *queue, struct delayq_token *stop);
int cancel_job(delayq *queue, delayq_id id, int64_t timeout);
void stop_for_deploy(delayq *queue, struct delayq_token *stop, const pthread_t *workers, int count);
int run_pool(void (*serve)(delayq *queue));
/* The guide leaves these to its reader. */
bool run_job(void *job, int64_t *retry_delay);
void record_job(void *job, int error);
void free_job(void *job);
void save_job(const struct delayq_item *item, void *queue);

void stop_when_drained(delayq *queue, struct delayq_token *stop, const pthread_t *workers,
                       int count, int64_t timeout);
void stop_saving_first(delayq *queue, struct delayq_token *stop, const pthread_t *workers,
                       int count);
int retry_or_save(delayq *queue, delayq_id id, int64_t delay);

int64_t backoff(int attempt, uint64_t noise);
int repeat_in_phase(delayq *queue, delayq_id id, int64_t anchor, int64_t period);
struct task;
void run_leased(delayq *jobs, delayq *leases, struct task *task, int64_t term);
void supervise(delayq *jobs, delayq *leases);
int pass_time(delayq *queue, int64_t elapsed);

int drop_tenant(delayq *queue, int tenant);
void write_metrics(FILE *out, const char *name, delayq *queue);

#endif

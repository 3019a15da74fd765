/* The functions that the guide's pages define. */
#ifndef TESTS_GUIDE_H
#define TESTS_GUIDE_H

#include <delayq.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>

int open_session(delayq *queue, int user, delayq_id *timeout);
int touch_session(delayq *queue, delayq_id timeout);
void end_session(const struct delayq_item *item, void *arg);
void log_out(delayq *queue, delayq_id timeout);
bool on_queue_readable(delayq *queue);

int retry(delayq *queue, const struct delayq_item *item, int64_t delay);
void run_worker(delayq *queue, struct delayq_token *stop);
int cancel_job(delayq *queue, delayq_id id);
void stop_for_deploy(delayq *queue, struct delayq_token *stop, const pthread_t *workers, int count);
int run_pool(void (*serve)(delayq *queue));
/* The guide leaves these to its reader. */
bool run_job(void *job, int64_t *retry_delay);
void free_job(void *job);
void save_job(const struct delayq_item *item, void *queue);

void stop_when_drained(delayq *queue, const pthread_t *workers, int count);
void stop_saving_first(delayq *queue, const pthread_t *workers, int count);

int64_t backoff(int attempt, uint64_t noise);
int submit(delayq *queue, void *job);
struct connection;
int free_connection(delayq *queue, struct connection *connection);
void on_idle(const struct delayq_item *item, void *queue);
int run_loop(delayq *queue, delayq_item_fn *on_due);
void test_timeout(void);

int drop_tenant(delayq *queue, int tenant);
void write_metrics(FILE *out, const char *name, delayq *queue);

#endif

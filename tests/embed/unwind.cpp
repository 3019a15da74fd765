/* An exception that leaves a callback unwinds through the library, as a cancellation does. */
#include "../support/expect.h"

#include <delayq/loop.h>
#include <pthread.h>
#include <unistd.h>

namespace
{
delayq *queue;
delayq_loop *loop;

struct thrown {
};

void throw_item(const delayq_item * /*item*/, void * /*arg*/)
{
    throw thrown{};
}

void throw_ready(int /*fd*/, uint32_t /*events*/, void * /*arg*/)
{
    throw thrown{};
}

void ignore_item(const delayq_item * /*item*/, void * /*arg*/)
{
}

void offer()
{
    EXPECT(delayq_offer(queue, 0, nullptr, nullptr) == 0);
}

void *join(pthread_t thread)
{
    void *result = nullptr;
    EXPECT(pthread_join(thread, &result) == 0);
    return result;
}

pthread_t start(void *(*function)(void *))
{
    pthread_t thread{};
    EXPECT(pthread_create(&thread, nullptr, function, nullptr) == 0);
    return thread;
}

/* The exception arrives, and the queue is then unlocked, takes offers and arms its descriptor. */
template <class Call> void expect_unwinds(Call call)
{
    offer();
    try {
        call();
        errx(1, "nothing was thrown");
    } catch (const thrown &) {
    }
    join(start([](void *) -> void * {
        delayq_clear(queue, nullptr, nullptr);
        offer();
        return nullptr;
    }));
    pollfd descriptor = {delayq_fd(queue), POLLIN, 0};
    EXPECT(poll(&descriptor, 1, 10000) == 1);
    EXPECT(delayq_dispatch(queue, 2, ignore_item, nullptr) == 1);
}

void throw_through_the_queue()
{
    expect_unwinds([] { delayq_dispatch(queue, 1, throw_item, nullptr); });
    expect_unwinds([] { delayq_foreach(queue, throw_item, nullptr); });
    expect_unwinds([] { delayq_clear(queue, throw_item, nullptr); });
}

/* Each call after the first also shows that the loop no longer counts as running. */
void throw_through_a_loop(delayq_backend backend)
{
    if (delayq_loop_create(&loop, queue, backend, throw_item, nullptr) < 0) {
        EXPECT(backend == DELAYQ_BACKEND_URING);
        return;
    }
    int ends[2];
    EXPECT(pipe(ends) == 0);
    EXPECT(delayq_loop_watch(loop, ends[1], POLLOUT, throw_ready, nullptr) == 0);
    expect_unwinds([] { delayq_loop_step(loop, DELAYQ_NEVER); });
    expect_unwinds([] { delayq_loop_run(loop); });
    EXPECT(delayq_loop_unwatch(loop, ends[1]) == 0);
    expect_unwinds([] { delayq_loop_run(loop); });
    expect_unwinds([] { delayq_loop_run(loop); });
    delayq_loop_destroy(loop);
}

/* It throws first, as a cleanup handler that this left registered would run on cancellation. */
void *throw_and_take(void * /*arg*/)
{
    throw_through_the_queue();
    delayq_item item;
    delayq_take(queue, &item);
    return nullptr;
}

uint64_t takers()
{
    delayq_stats stats;
    delayq_get_stats(queue, &stats);
    return stats.waiting;
}

void cancel_a_take()
{
    const pthread_t taker = start(throw_and_take);
    while (takers() == 0)
        usleep(1000);
    EXPECT(pthread_cancel(taker) == 0 && join(taker) == PTHREAD_CANCELED);
    EXPECT(takers() == 0);
}
} // namespace

int main()
{
    alarm(60);
    EXPECT(delayq_create(&queue, nullptr) == 0);
    throw_through_the_queue();
    throw_through_a_loop(DELAYQ_BACKEND_EPOLL);
    throw_through_a_loop(DELAYQ_BACKEND_URING);
    cancel_a_take();
    delayq_destroy(queue);
}

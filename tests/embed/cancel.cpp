/* Cancelling a thread in a blocking call runs its destructors, which takes unwind tables. */
#include "../support/expect.h"

#include <delayq.h>
#include <memory>
#include <pthread.h>
#include <unistd.h>

namespace
{
delayq *queue;

void *take(void *shared)
{
    const std::shared_ptr<int> copy = *static_cast<std::shared_ptr<int> *>(shared);
    delayq_item item;
    delayq_take(queue, &item);
    return nullptr;
}
} // namespace

int main()
{
    auto shared = std::make_shared<int>();
    pthread_t taker;
    EXPECT(delayq_create(&queue, nullptr) == 0);
    EXPECT(pthread_create(&taker, nullptr, take, &shared) == 0);
    for (delayq_stats stats{}; stats.waiting == 0; usleep(1000))
        delayq_get_stats(queue, &stats);
    EXPECT(shared.use_count() == 2);
    EXPECT(pthread_cancel(taker) == 0 && pthread_join(taker, nullptr) == 0);
    EXPECT(shared.use_count() == 1);
    delayq_destroy(queue);
}

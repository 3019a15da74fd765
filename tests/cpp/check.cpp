/* The main function of the C++ tests, and the helpers of check.hpp. */
#include "check.hpp"

#include <cstring>

namespace
{

struct test {
    const char *name;
    void (*run)();
};

std::vector<test> &tests()
{
    static std::vector<test> all;
    return all;
}

void pass_through_lock(delayq *queue)
{
    std::thread([queue] {
        delayq_lock(queue);
        delayq_unlock(queue);
    }).join();
}

} // namespace

bool add_test(const char *name, void (*run)()) noexcept
{
    tests().push_back({name, run});
    return true;
}

void require(bool condition, const char *text, const char *file, int line)
{
    if (!condition) {
        std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, text);
        std::abort();
    }
}

delayq_options manual(uint32_t flags, uint64_t capacity)
{
    delayq_options options{};
    options.flags = flags;
    options.clock = DELAYQ_CLOCK_MANUAL;
    options.capacity = capacity;
    return options;
}

bool is_readable(int fd)
{
    pollfd watch{fd, POLLIN, 0};
    return poll(&watch, 1, 20000) == 1;
}

void await_takers(delayq *queue, uint64_t count)
{
    for (delayq_stats stats{}; stats.waiting < count; delayq_get_stats(queue, &stats))
        std::this_thread::sleep_for(100us);
}

void await(const std::atomic<int> &counter, int least)
{
    while (counter < least)
        std::this_thread::sleep_for(100us);
}

size_t after(dq::timers &timers, std::chrono::nanoseconds elapsed)
{
    delayq_advance(timers.native_handle(), elapsed.count());
    return timers.dispatch();
}

served::served(int count, delayq_options options) : dq::timers(options)
{
    for (int i = 0; i < count; i++)
        threads.emplace_back([this] { run(); });
}

served::~served()
{
    stop();
    for (std::thread &thread : threads)
        thread.join();
}

void linger()
{
    std::this_thread::sleep_for(20ms);
}

thread_local std::function<void()> before_next_lock, after_next_lock, after_next_offer,
    before_next_wait, before_next_close;
thread_local int next_offer_error;

extern "C" void __real_delayq_lock(delayq *queue);
extern "C" void __wrap_delayq_lock(delayq *queue)
{
    if (before_next_lock)
        std::exchange(before_next_lock, nullptr)();
    __real_delayq_lock(queue);
    if (after_next_lock)
        std::exchange(after_next_lock, nullptr)();
}

extern "C" decltype(delayq_offer_at) __real_delayq_offer_at;
extern "C" int __wrap_delayq_offer_at(delayq *queue, int64_t deadline, void *data, delayq_id *id)
{
    if (next_offer_error != 0)
        return -std::exchange(next_offer_error, 0);
    int result = __real_delayq_offer_at(queue, deadline, data, id);
    if (after_next_offer)
        std::exchange(after_next_offer, nullptr)();
    return result;
}

extern "C" int __real_delayq_timer_stop_wait(delayq_timer *timer);
extern "C" int __wrap_delayq_timer_stop_wait(delayq_timer *timer)
{
    if (before_next_wait)
        std::exchange(before_next_wait, nullptr)();
    return __real_delayq_timer_stop_wait(timer);
}

extern "C" int __real_delayq_timer_close(delayq_timer *timer);
extern "C" int __wrap_delayq_timer_close(delayq_timer *timer)
{
    if (before_next_close)
        std::exchange(before_next_close, nullptr)();
    return __real_delayq_timer_close(timer);
}

std::atomic<bool> pausing;

static int after_a_pause(int result)
{
    if (pausing.load(std::memory_order_relaxed))
        std::this_thread::sleep_for(1us);
    return result;
}

extern "C" decltype(delayq_get) __real_delayq_get;
extern "C" int __wrap_delayq_get(delayq *queue, delayq_id id, delayq_item *item)
{
    return after_a_pause(__real_delayq_get(queue, id, item));
}

extern "C" decltype(delayq_timer_get) __real_delayq_timer_get;
extern "C" int __wrap_delayq_timer_get(delayq_timer *timer, int64_t *deadline)
{
    return after_a_pause(__real_delayq_timer_get(timer, deadline));
}

extern "C" decltype(delayq_foreach) __real_delayq_foreach;
extern "C" void __wrap_delayq_foreach(delayq *queue, delayq_item_fn *visit, void *arg)
{
    __real_delayq_foreach(queue, visit, arg);
    after_a_pause(0);
}

thread_local std::function<void(bool)> around_runs_of_next_timer;

extern "C" decltype(delayq_timer_init) __real_delayq_timer_init;
extern "C" int __wrap_delayq_timer_init(delayq_timer *timer, delayq *queue, delayq_timer_fn *fn,
                                        void *arg)
{
    if (!around_runs_of_next_timer)
        return __real_delayq_timer_init(timer, queue, fn, arg);
    static std::function<void(bool)> around;
    static delayq_timer_fn *real;
    around = std::exchange(around_runs_of_next_timer, nullptr);
    real = fn;
    auto wrapped = [](delayq_timer *due, void *its_arg) {
        around(false);
        real(due, its_arg);
        around(true);
    };
    return __real_delayq_timer_init(timer, queue, wrapped, arg);
}

std::atomic<int> probe::alive;

probe::probe(delayq *its_queue, int its_number) : queue(its_queue), number(its_number)
{
    alive++;
}

probe::probe(probe &&other) noexcept : probe(other.queue, std::exchange(other.number, 0))
{
    pass_through_lock(queue);
}

probe &probe::operator=(probe &&other) noexcept
{
    pass_through_lock(queue);
    number = std::exchange(other.number, 0);
    return *this;
}

probe::~probe()
{
    pass_through_lock(queue);
    alive--;
}

/* An argument picks the tests whose names contain it. */
int main(int argc, char **argv)
{
    int passed = 0;
    for (const test &next : tests()) {
        if (argc > 1 && !std::strstr(next.name, argv[1]))
            continue;
        std::fprintf(stderr, "%s\n", next.name);
        alarm(60);
        next.run();
        REQUIRE(probe::alive == 0);
        passed++;
    }
    std::fprintf(stderr, "%d passed\n", passed);
}

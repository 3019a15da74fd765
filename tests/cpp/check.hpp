/* What the tests of delayq.hpp share. They do without cmocka, whose longjmp skips destructors. */
#ifndef TESTS_CPP_CHECK_HPP
#define TESTS_CPP_CHECK_HPP

#include <delayq.hpp>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <poll.h>
#include <thread>
#include <unistd.h>
#include <vector>

using namespace std::chrono_literals;

bool add_test(const char *name, void (*run)()) noexcept;
void require(bool condition, const char *text, const char *file, int line);

#define TEST(name)                                                                                 \
    static void name();                                                                            \
    static const bool name##_added = add_test(#name, name);                                        \
    static void name()
#define REQUIRE(...) require(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

/* The errno of the std::system_error that `call` throws, or 0. */
template <class Call> int error_of(Call call)
{
    try {
        call();
    } catch (const std::system_error &error) {
        REQUIRE(error.code().category() == std::generic_category());
        return error.code().value();
    }
    return 0;
}

delayq_options manual(uint32_t flags = 0, uint64_t capacity = 0);
bool is_readable(int fd);
void await_takers(delayq *queue, uint64_t count);
void await(const std::atomic<int> &counter, int least);

/* Moves a manual clock, and returns how many functions then ran. */
size_t after(dq::timers &timers, std::chrono::nanoseconds elapsed);

/* Timers with threads of their own. */
struct served : dq::timers {
    explicit served(int count, delayq_options options = {});
    ~served();

    std::vector<std::thread> threads;
};

/* Long enough for another thread to get ahead, if nothing makes it wait. */
void linger();

/* Each is called once, at this thread's next such call of the C library. */
extern thread_local std::function<void()> before_next_lock, after_next_lock, after_next_offer,
    before_next_wait, before_next_close;
extern thread_local int next_offer_error;

/* While it is set, threads pause after some C calls, where a missing lock would let another in. */
extern std::atomic<bool> pausing;

/*
 * For the next timer that this thread makes. It is called with false once the library has taken the
 * timer, before the headers know, and with true once they have done with the run.
 */
extern thread_local std::function<void(bool ended)> around_runs_of_next_timer;

/* A move-only value whose destructor calls `last_words`. */
inline auto on_destruction(std::function<void()> last_words)
{
    struct speaker {
        std::function<void()> speak;

        void operator()(const char *) const
        {
            speak();
        }
    };
    return std::unique_ptr<const char, speaker>("", speaker{std::move(last_words)});
}

/* A move-only value that counts its kind, and hangs if it is touched under its queue's lock. */
struct probe {
    probe(delayq *its_queue, int its_number);
    probe(probe &&other) noexcept;
    probe &operator=(probe &&other) noexcept;
    ~probe();

    delayq *queue;
    int number; /* 0 once moved from. */
    static std::atomic<int> alive;
};

template <class Queue> probe probe_of(const Queue &queue, int number = 1)
{
    return probe(queue.native_handle(), number);
}

template <class Queue, class When> dq::id offer_probe(Queue &queue, When when, int number)
{
    return queue.offer(when, probe_of(queue, number));
}

#endif

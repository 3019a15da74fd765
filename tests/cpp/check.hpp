/* What the tests of delayq.hpp share. They do without cmocka, whose longjmp skips destructors. */
#ifndef TESTS_CPP_CHECK_HPP
#define TESTS_CPP_CHECK_HPP

#include <delayq.hpp>

#include <cstdio>
#include <cstdlib>
#include <poll.h>
#include <thread>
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

template <class Queue, class When> dq::id offer_probe(Queue &queue, When when, int number)
{
    return queue.offer(when, probe(queue.native_handle(), number));
}

#endif

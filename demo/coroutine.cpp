/*
 * C++20 coroutines that await delays in an epoll loop. The queue owns each sleeping coroutine, so
 * after Ctrl-C the destructors of their local variables still run.
 *
 * Usage: make build/demo/coroutine && build/demo/coroutine
 */
#include <coroutine>
#include <csignal>
#include <delayq.hpp>
#include <iostream>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <tuple>

using namespace std::chrono_literals;

struct destroy_coroutine {
    void operator()(void *address) const
    {
        std::coroutine_handle<>::from_address(address).destroy();
    }
};
using sleeper = std::unique_ptr<void, destroy_coroutine>;
using timer_queue = dq::queue<sleeper>;

/* `co_await delay(timers, 10ms)` suspends a coroutine for that long. */
class delay
{
    timer_queue &timers_;
    std::chrono::milliseconds length_;

  public:
    delay(timer_queue &timers, std::chrono::milliseconds length) : timers_(timers), length_(length)
    {
    }

    bool await_ready() const
    {
        return false;
    }

    void await_suspend(std::coroutine_handle<> coroutine) const
    {
        sleeper owner(coroutine.address());
        try {
            timers_.offer(length_, std::move(owner));
        } catch (...) {
            /* A failed offer gives the value back, and the coroutine resumes with the exception. */
            std::ignore = owner.release();
            throw;
        }
    }

    void await_resume() const
    {
    }
};

/* A coroutine that starts at once, and frees itself at its end. */
struct task {
    struct promise_type {
        task get_return_object()
        {
            return {};
        }
        std::suspend_never initial_suspend()
        {
            return {};
        }
        std::suspend_never final_suspend() noexcept
        {
            return {};
        }
        void return_void()
        {
        }
        void unhandled_exception()
        {
            std::terminate();
        }
    };
};

struct turn_off {
    void operator()(const char *dish) const
    {
        std::cout << dish << ": heat off" << std::endl;
    }
};

static task cook(timer_queue &timers, const char *dish, int stirs, std::chrono::milliseconds pause)
{
    std::unique_ptr<const char, turn_off> heat(dish);
    for (int stir = 1; stir <= stirs; stir++) {
        co_await delay(timers, pause);
        std::cout << dish << ": stir " << stir << std::endl;
    }
}

static int check(int result, const char *what)
{
    if (result < 0 && errno != EINTR)
        throw std::system_error(errno, std::generic_category(), what);
    return result;
}

static void watch(int epoll, int fd)
{
    epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
    check(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

static int interrupt_fd()
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    return check(signalfd(-1, &signals, SFD_CLOEXEC), "signalfd");
}

int main()
try {
    timer_queue timers;
    int epoll = check(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    int interrupt = interrupt_fd();
    watch(epoll, interrupt);
    watch(epoll, timers.fd());

    cook(timers, "rice", 2, 250ms);
    cook(timers, "sauce", 4, 100ms);
    while (!timers.empty()) {
        epoll_event event;
        if (check(epoll_wait(epoll, &event, 1, -1), "epoll_wait") < 1)
            continue;
        if (event.data.fd == interrupt)
            break;
        timers.dispatch(
            [](sleeper due) { std::coroutine_handle<>::from_address(due.release()).resume(); });
    }
} catch (const std::exception &error) {
    std::cerr << "coroutine: " << error.what() << '\n';
    return 1;
}

/*
 * C++20 coroutines on a worker thread: a sleep that can be cancelled, and a timeout around another
 * operation. One worker runs them all, so they share their state without a lock.
 *
 * Usage: make build/demo/coroutine && build/demo/coroutine
 */
#include <coroutine>
#include <delayq.hpp>
#include <future>
#include <iostream>

using namespace std::chrono_literals;
using std::chrono::milliseconds;

/* The sleeps of one operation. Once it is cancelled, each of them ends at once. */
class scope
{
  public:
    explicit scope(dq::timers &worker) : alarm_(worker, [this] { sleeper_.resume(); })
    {
    }

    /* `co_await sleep(10ms)` resumes on the worker, and gives false if it was cancelled. */
    auto sleep(milliseconds length)
    {
        return awaiter{*this, length};
    }

    /* Call it on the worker. If nothing is asleep, the reschedule does nothing. */
    void cancel()
    {
        cancelled_ = true;
        alarm_.reschedule(0s);
    }

  private:
    struct awaiter {
        scope &owner;
        milliseconds length;

        bool await_ready() const
        {
            return owner.cancelled_;
        }

        void await_suspend(std::coroutine_handle<> coroutine) const
        {
            owner.sleeper_ = coroutine;
            owner.alarm_.start(length);
        }

        bool await_resume() const
        {
            return !owner.cancelled_;
        }
    };

    std::coroutine_handle<> sleeper_;
    bool cancelled_ = false;
    dq::timer alarm_;
};

/* A coroutine that begins when it is awaited or started, and tells whether it succeeded. */
class task
{
  public:
    struct promise_type;
    using handle = std::coroutine_handle<promise_type>;

    struct resume_caller : std::suspend_always {
        std::coroutine_handle<> await_suspend(handle ended) const noexcept
        {
            return ended.promise().caller;
        }
    };

    struct promise_type {
        std::coroutine_handle<> caller = std::noop_coroutine();
        bool succeeded = false;

        task get_return_object()
        {
            return task(handle::from_promise(*this));
        }
        std::suspend_always initial_suspend()
        {
            return {};
        }
        resume_caller final_suspend() noexcept
        {
            return {};
        }
        void return_value(bool result)
        {
            succeeded = result;
        }
        void unhandled_exception()
        {
            std::terminate();
        }
    };

    task(task &&other) noexcept : coroutine_(std::exchange(other.coroutine_, nullptr))
    {
    }

    ~task()
    {
        if (coroutine_)
            coroutine_.destroy();
    }

    void start()
    {
        coroutine_.resume();
    }

    bool await_ready() const
    {
        return false;
    }

    handle await_suspend(std::coroutine_handle<> caller)
    {
        coroutine_.promise().caller = caller;
        return coroutine_;
    }

    bool await_resume() const
    {
        return coroutine_.promise().succeeded;
    }

  private:
    explicit task(handle coroutine) : coroutine_(coroutine)
    {
    }

    handle coroutine_;
};

/* Awaits `operation`, and cancels its scope if it takes longer than `limit`. */
template <class Operation>
static task with_timeout(dq::timers &worker, milliseconds limit, Operation operation)
{
    scope limited(worker);
    dq::timer timeout(worker, [&limited] { limited.cancel(); });
    timeout.start(limit);
    co_return co_await operation(limited);
}

static task simmer(scope &pot, int stirs, milliseconds pause)
{
    for (int stir = 0; stir < stirs; stir++) {
        bool slept = co_await pot.sleep(pause);
        if (!slept)
            co_return false;
    }
    co_return true;
}

static task cook(dq::timers &worker)
{
    scope kitchen(worker);
    co_await kitchen.sleep(0ms); /* From here on, it runs on the worker. */

    bool rice = co_await with_timeout(worker, 1h, [](scope &pot) { return simmer(pot, 3, 20ms); });
    std::cout << "rice: " << (rice ? "ready" : "timed out") << '\n';
    bool stew = co_await with_timeout(worker, 50ms, [](scope &pot) { return simmer(pot, 3, 1h); });
    std::cout << "stew: " << (stew ? "ready" : "timed out") << '\n';

    dq::timer doorbell(worker, [&kitchen] { kitchen.cancel(); });
    doorbell.start(20ms);
    bool nap = co_await kitchen.sleep(1h);
    std::cout << "nap: " << (nap ? "over" : "cancelled") << '\n';
    worker.stop();
    co_return true;
}

int main()
try {
    dq::timers worker;
    task dinner = cook(worker);
    std::future<void> finished = std::async(std::launch::async, [&] { worker.run(); });
    dinner.start();
    finished.get();
} catch (const std::exception &error) {
    std::cerr << "coroutine: " << error.what() << '\n';
    return 1;
}

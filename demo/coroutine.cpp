/*
 * C++20 coroutines on a worker thread: a sleep that can be cancelled, and a timeout around another
 * operation. One worker runs them all, so they share their state without a lock.
 *
 * Usage: make build/demo/coroutine && build/demo/coroutine
 */
#include <coroutine>
#include <delayq.hpp>
#include <functional>
#include <future>
#include <iostream>

using namespace std::chrono_literals;
using std::chrono::milliseconds;
using scheduler = dq::queue<std::function<void()>>;

/* The sleeps of one operation. Once it is cancelled, each of them ends at once. */
class scope
{
  public:
    explicit scope(scheduler &worker) : worker_(worker)
    {
    }

    /* `co_await sleep(10ms)` resumes on the worker, and gives false if it was cancelled. */
    auto sleep(milliseconds length)
    {
        return awaiter{*this, length};
    }

    /* Call it on the worker. The id of a sleep that has ended names nothing, so it does no harm. */
    void cancel()
    {
        cancelled_ = true;
        worker_.hasten(sleeping_, 0s);
    }

  private:
    struct awaiter {
        scope &owner;
        milliseconds length;

        bool await_ready() const
        {
            return owner.cancelled_;
        }

        /*
         * The worker may resume the coroutine, and free this scope, before offer returns. So
         * `sleeping_ = offer(...)` would come too late: this offer stores the id first.
         */
        void await_suspend(std::coroutine_handle<> coroutine) const
        {
            owner.worker_.offer(length, coroutine, owner.sleeping_);
        }

        bool await_resume() const
        {
            return !owner.cancelled_;
        }
    };

    scheduler &worker_;
    dq::id sleeping_ = 0;
    bool cancelled_ = false;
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
static task with_timeout(scheduler &worker, milliseconds limit, Operation operation)
{
    scope limited(worker);
    dq::id timeout = worker.offer(limit, [&limited] { limited.cancel(); });
    bool succeeded = co_await operation(limited);
    worker.remove(timeout);
    co_return succeeded;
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

static task cook(scheduler &worker)
{
    scope kitchen(worker);
    co_await kitchen.sleep(0ms); /* From here on, it runs on the worker. */

    bool rice = co_await with_timeout(worker, 1h, [](scope &pot) { return simmer(pot, 3, 20ms); });
    std::cout << "rice: " << (rice ? "ready" : "timed out") << '\n';
    bool stew = co_await with_timeout(worker, 50ms, [](scope &pot) { return simmer(pot, 3, 1h); });
    std::cout << "stew: " << (stew ? "ready" : "timed out") << '\n';

    worker.offer(20ms, [&kitchen] { kitchen.cancel(); });
    bool nap = co_await kitchen.sleep(1h);
    std::cout << "nap: " << (nap ? "over" : "cancelled") << '\n';
    worker.close();
    co_return true;
}

int main()
try {
    scheduler worker;
    task dinner = cook(worker);
    std::future<void> finished = std::async(std::launch::async, [&] {
        while (auto due = worker.take())
            (*due)();
    });
    dinner.start();
    finished.get();
} catch (const std::exception &error) {
    std::cerr << "coroutine: " << error.what() << '\n';
    return 1;
}

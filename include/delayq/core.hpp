/* Part of <delayq.hpp>: the C queue beneath dq::queue and dq::timers, and its errors. */
#ifndef DELAYQ_CORE_HPP
#define DELAYQ_CORE_HPP

#include <delayq/private.h>
#include <delayq/time.hpp>

#include <atomic>
#include <exception>
#include <memory>
#include <pthread.h>
#include <system_error>
#include <utility>
#if __cplusplus >= 202002L && __has_include(<stop_token>)
#include <stop_token>
#endif

namespace dq
{
inline namespace v1_3
{
namespace detail
{

/* Where strerror would speak of sockets, disks or processes, this speaks of the queue. */
class error : public std::system_error
{
  public:
    error(int number, const char *call) : std::system_error(number, std::generic_category(), call)
    {
    }

    const char *what() const noexcept override
    {
        switch (code().value()) {
        case ESHUTDOWN:
            return "delayq: the queue is closed";
        case ENOSPC:
            return "delayq: the queue is full";
        case ECHILD:
            return "delayq: the queue belongs to the parent process";
        default:
            return std::system_error::what();
        }
    }
};

template <class Result> Result check(Result result, const char *call)
{
    if (result < 0)
        throw error(static_cast<int>(-result), call);
    return result;
}

/* False if the item has left or the queue is closed. */
inline bool accepted(int64_t result, const char *call)
{
    return result != -ENOENT && result != -ESHUTDOWN && check(result, call) >= 0;
}

/* Puts off pthread_cancel, which would end the program if it unwound through noexcept. */
class uncancellable
{
  public:
    uncancellable() noexcept
    {
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state_);
    }

    uncancellable(const uncancellable &) = delete;
    uncancellable &operator=(const uncancellable &) = delete;

    ~uncancellable()
    {
        pthread_setcancelstate(state_, &state_);
    }

  private:
    int state_ = 0;
};

/* An exception cannot always cross the C library, so a callback's is carried round it. */
template <class Function> std::exception_ptr catch_from(Function &&function)
{
#ifdef _LIBCPP_VERSION
    uncancellable meanwhile; /* libc++ cannot throw a cancellation again. */
#endif
    try {
        function();
        return nullptr;
    } catch (...) {
        if (!std::current_exception()) /* The thread is being cancelled. */
            throw;
        return std::current_exception();
    }
}

/* As delayq_handle_: other threads' cancels of `id` wait for `function`. */
template <class Function> void while_cancels_wait(delayq *queue, delayq_id id, Function function)
{
    std::exception_ptr thrown;
    auto pass = [&] { thrown = catch_from(function); };
    auto call = [](void *arg) { (*static_cast<decltype(pass) *>(arg))(); };
    delayq_handle_(queue, id, call, &pass);
    if (thrown)
        std::rethrow_exception(thrown);
}

struct functions;

/* Timers and guards share it with their owner, so they may be destroyed in any order. */
struct core {
    delayq *queue = nullptr;
    uint32_t clock = DELAYQ_CLOCK_MONOTONIC;
    std::atomic<bool> finished = false;
    std::atomic<pthread_t> thrower{}; /* The thread that is carrying `thrown`. */
    /* The queue's lock guards the rest. */
    std::exception_ptr thrown;
    functions *open_timers = nullptr;

    /* Not make_shared, whose unique symbol keeps a plugin from being unloaded. */
    static std::shared_ptr<core> create(const delayq_options &options,
                                        decltype(delayq_create) *create_queue)
    {
        std::shared_ptr<core> made(new core, [](core *unused) {
            delayq_destroy(unused->queue);
            delete unused;
        });
        made->clock = options.clock;
        check(create_queue(&made->queue, &options), "delayq_create");
        return made;
    }

    /* Whether this is a child of fork, and must leave alone all that the queue holds. */
    bool is_parents() const noexcept
    {
        delayq_item unused{};
        return delayq_get(queue, 0, &unused) == -ECHILD;
    }

    /* The clock is read after `delay` was worked out, so the deadline cannot be early. */
    int64_t deadline_after(int64_t delay) const
    {
        return sum(delayq_now(queue), delay);
    }

    template <class Rep, class Period>
    int64_t deadline_of(std::chrono::duration<Rep, Period> delay) const
    {
        return deadline_after(nanoseconds(delay));
    }

    template <class Clock, class Duration>
    int64_t deadline_of(std::chrono::time_point<Clock, Duration> when) const
    {
        if constexpr (!std::is_same_v<Clock, queue_clock>) {
            /* libstdc++ and libc++ read these two straight from the kernel's clocks. */
            bool steady = std::is_same_v<Clock, std::chrono::steady_clock>;
            bool system = std::is_same_v<Clock, std::chrono::system_clock>;
            if (!(steady && clock == DELAYQ_CLOCK_MONOTONIC) &&
                !(system && clock == DELAYQ_CLOCK_REALTIME))
                return deadline_after(nanoseconds_until(when));
        }
        return nanoseconds(when.time_since_epoch());
    }

    /* How many items a take, poll or dispatch gave. */
    size_t count_of(int result, const char *call)
    {
        if (result == -ESHUTDOWN)
            finished = true;
        if (result == -ESHUTDOWN || result == -ETIMEDOUT || result == -EINTR)
            return 0;
        return static_cast<size_t>(check(result, call));
    }

    bool take(delayq_item &item, int64_t timeout, delayq_token *token)
    {
        int result = delayq_take_many(queue, &item, 1, timeout < 0 ? 0 : timeout, token);
        return count_of(result, "delayq_take") > 0;
    }

    /* For a callback. One that returns inside delayq_lock is the last of its dispatch or run. */
    void carry(std::exception_ptr exception) noexcept
    {
        if (!exception)
            return;
        delayq_lock(queue);
        thrown = std::move(exception);
        thrower = pthread_self();
    }

    /* For the caller of that dispatch or run. */
    void throw_if_carried()
    {
        if (!pthread_equal(thrower, pthread_self()))
            return;
        thrower = pthread_t{};
        std::exception_ptr exception = std::exchange(thrown, nullptr);
        delayq_unlock(queue);
        std::rethrow_exception(exception);
    }

    size_t dispatch(size_t max, delayq_item_fn *on_due, void *arg)
    {
        uncancellable meanwhile;
        int result = delayq_dispatch(queue, max, on_due, arg);
        throw_if_carried();
        return count_of(result, "delayq_dispatch");
    }

    /* False if `token` ended the wait. */
    bool flush(int64_t deadline, delayq_token *token) const
    {
        int result = delayq_flush(queue, deadline, DELAYQ_NEVER, token);
        return result != -EINTR && check(result, "delayq_flush") == 0;
    }

#ifdef __cpp_lib_jthread
    /* Calls `wait` with a token that `stop` raises. */
    template <class Wait> auto until_stopped(const std::stop_token &stop, Wait wait)
    {
        delayq_token token{};
        /* Its destructor waits for a call in progress, so the token outlives every use. */
        std::stop_callback on_stop(stop, [&] { delayq_interrupt(queue, &token); });
        return wait(&token);
    }
#endif
};

/* Holds the queue's lock, which also guards what the C++ classes keep beside the queue. */
class lock
{
  public:
    explicit lock(const core &of) noexcept : queue_(of.queue)
    {
        delayq_lock(queue_);
    }

    lock(const lock &) = delete;
    lock &operator=(const lock &) = delete;

    ~lock()
    {
        delayq_unlock(queue_);
    }

    /* The caller's own share of the queue may go meanwhile, so this keeps `share` to the end. */
    template <class Function>
    void release_during(std::shared_ptr<void> share, Function function) noexcept
    {
        kept_ = std::move(share);
        delayq_unlock(queue_);
        function();
        delayq_lock(queue_);
    }

  private:
    delayq *queue_;
    std::shared_ptr<void> kept_;
};

} // namespace detail
} // namespace v1_3
} // namespace dq

#endif

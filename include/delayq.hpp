/*
 * delayq for C++17: dq::queue<T> owns values that can be taken only once their deadline has come.
 *
 * The promises of <delayq.h> hold. A call that has no value to give returns an empty optional, and
 * other failures throw std::system_error with the C call's errno. No value is copied, moved or
 * destroyed under the queue's lock, so its destructor may use the queue. Every member is
 * thread-safe, except moving and destroying the queue.
 *
 * A `when` is any std::chrono duration or time point. It is rounded up to a nanosecond; NaN, and
 * 292 years or more, mean never. A time point of another clock than the queue's stands for the
 * time left until it.
 */
#ifndef DELAYQ_HPP
#define DELAYQ_HPP

#include <delayq.h>

#include <atomic>
#include <chrono>
#include <cmath>
#include <exception>
#include <limits>
#include <memory>
#include <numeric>
#include <optional>
#include <pthread.h>
#include <system_error>
#include <type_traits>
#include <unistd.h>
#include <utility>
#if __cplusplus >= 202002L && __has_include(<stop_token>)
#include <stop_token>
#endif

namespace dq
{

using id = delayq_id;

/* Stands for whichever clock a queue has. Read it with queue::now. */
struct queue_clock {
};
using time_point = std::chrono::time_point<queue_clock, std::chrono::nanoseconds>;

template <class T, bool Hold = false> class queue;

/* A DELAYQ_HOLD queue: it delivers a held<T> in place of a T, and keeps the value. */
template <class T> using hold_queue = queue<T, true>;

namespace detail
{

template <class Result> Result check(Result result, const char *call)
{
    if (result < 0)
        throw std::system_error(static_cast<int>(-result), std::generic_category(), call);
    return result;
}

inline int64_t sum(int64_t a, int64_t b) noexcept
{
    int64_t result = 0;
    if (__builtin_add_overflow(a, b, &result))
        return b > 0 ? DELAYQ_NEVER : INT64_MIN;
    return result;
}

template <class Float, class Rep, class Period>
Float float_nanoseconds(std::chrono::duration<Rep, Period> span)
{
    return static_cast<Float>(span.count()) *
           (static_cast<Float>(Period::num) * 1000000000 / static_cast<Float>(Period::den));
}

/* As std::chrono::ceil, which overflows where this saturates. */
template <class Rep, class Period> int64_t nanoseconds(std::chrono::duration<Rep, Period> span)
{
    constexpr int64_t common = std::gcd(Period::den, std::nano::den);
    constexpr int64_t scale = std::nano::den / common;
    constexpr int64_t ticks = Period::den / common;
    if constexpr (std::numeric_limits<Rep>::is_integer &&
                  Period::num <= INT64_MAX / scale / ticks) {
        /* So many `ticks` last exactly `length` nanoseconds. */
        constexpr int64_t length = Period::num * scale;
        using wide = std::common_type_t<Rep, int64_t>;
        wide whole = span.count() / wide{ticks};
        if (whole > wide{INT64_MAX / length})
            return DELAYQ_NEVER;
        if (std::numeric_limits<wide>::is_signed && whole < static_cast<wide>(INT64_MIN / length))
            return INT64_MIN;
        int64_t rest = static_cast<int64_t>(span.count() % wide{ticks}) * length;
        return sum(static_cast<int64_t>(whole) * length, rest / ticks + (rest % ticks > 0));
    } else {
        auto whole = std::ceil(float_nanoseconds<std::common_type_t<Rep, double>>(span));
        if (whole < -0x1p63)
            return INT64_MIN;
        return whole < 0x1p63 ? static_cast<int64_t>(whole) : DELAYQ_NEVER;
    }
}

/* The two times may have no common type that holds both, so they are not simply subtracted. */
template <class Clock, class Duration>
int64_t nanoseconds_until(std::chrono::time_point<Clock, Duration> when)
{
    auto then = when.time_since_epoch();
    auto now = Clock::now().time_since_epoch();
    if (nanoseconds(then) == DELAYQ_NEVER && nanoseconds(now) != DELAYQ_NEVER)
        return DELAYQ_NEVER;
    return nanoseconds(std::chrono::duration<long double, std::nano>(
        float_nanoseconds<long double>(then) - float_nanoseconds<long double>(now)));
}

/* An item's data. The link lets `clear` collect values under the lock without allocating. */
template <class T> struct box {
    T value;
    box *next;
};

template <class T> box<T> *box_of(const delayq_item &item) noexcept
{
    return static_cast<box<T> *>(item.data);
}

} // namespace detail

/*
 * A guard for a value that a hold_queue has delivered. Its destructor calls delayq_done, and then
 * destroys the value unless that is pending again or a waiting `cancel` has it. It may move to
 * another thread, and must not outlive the queue.
 */
template <class T> class held
{
  public:
    held(held &&other) noexcept : queue_(std::exchange(other.queue_, nullptr)), item_(other.item_)
    {
    }

    held &operator=(held &&other) noexcept
    {
        held old(std::move(other));
        std::swap(queue_, old.queue_);
        std::swap(item_, old.item_);
        return *this;
    }

    ~held()
    {
        if (queue_ && delayq_done(std::exchange(queue_, nullptr), item_.id) == 0)
            delete detail::box_of<T>(item_);
    }

    T &operator*() const noexcept
    {
        return detail::box_of<T>(item_)->value;
    }

    T *operator->() const noexcept
    {
        return std::addressof(**this);
    }

    dq::id id() const noexcept
    {
        return item_.id;
    }

    time_point deadline() const noexcept
    {
        return time_point(std::chrono::nanoseconds(item_.deadline));
    }

    /*
     * These make the value pending again once the guard is gone: at its next tick, as by
     * delayq_repeat, or within `delay`. A time that another thread has set is not put off.
     * False if the item was cancelled or the queue is closed, which a worker must expect.
     */
    template <class Rep, class Period> bool repeat(std::chrono::duration<Rep, Period> period)
    {
        int64_t result = delayq_repeat(queue_, &item_, detail::nanoseconds(period), nullptr);
        return accepted(result, "delayq_repeat");
    }

    template <class Rep, class Period> bool retry(std::chrono::duration<Rep, Period> delay)
    {
        return accepted(delayq_hasten(queue_, item_.id, detail::nanoseconds(delay)),
                        "delayq_hasten");
    }

  private:
    friend class queue<T, true>;

    static bool accepted(int64_t result, const char *call)
    {
        return result != -ENOENT && result != -ESHUTDOWN && detail::check(result, call) >= 0;
    }

    held(delayq *from, const delayq_item &item) noexcept : queue_(from), item_(item)
    {
    }

    delayq *queue_;
    delayq_item item_;
};

template <class T, bool Hold> class queue
{
  public:
    using value_type = T;
    /* What a consumer gets. If moving a T out of the queue throws, the value is destroyed. */
    using delivery = std::conditional_t<Hold, held<T>, T>;

    queue() : queue(delayq_options{})
    {
    }

    /* Only a hold_queue may have DELAYQ_HOLD, and it sets the flag itself. */
    explicit queue(delayq_options options) : clock_(options.clock)
    {
        if (!Hold && (options.flags & DELAYQ_HOLD) != 0)
            detail::check(-EINVAL, "DELAYQ_HOLD needs dq::hold_queue");
        if (Hold)
            options.flags |= DELAYQ_HOLD;
        detail::check(delayq_create(&queue_, &options), "delayq_create");
    }

    /* Ids, guards and the descriptor stay good. `other` is left empty, and refuses offers. */
    queue(queue &&other) noexcept
    {
        swap(other);
    }

    queue &operator=(queue &&other) noexcept
    {
        queue old(std::move(other));
        destroy_values();
        swap(old);
        return *this;
    }

    /* First join the threads that use the queue, and stop watching its descriptor. */
    ~queue()
    {
        destroy_values();
        delayq_destroy(queue_);
    }

    /* Throws if the queue is closed or full. `value` is then moved back, if T can be assigned. */
    template <class When> id offer(When when, T &&value)
    {
        int64_t deadline = deadline_of(when);
        std::unique_ptr<box> made(new box{std::move(value), nullptr});
        id offered = 0;
        int result = delayq_offer_at(queue_, deadline, made.get(), &offered);
        if (result == 0)
            static_cast<void>(made.release()); /* NOLINT(bugprone-unused-return-value) */
        else if constexpr (std::is_move_assignable_v<T>)
            value = std::move(made->value);
        detail::check(result, "delayq_offer");
        return offered;
    }

    template <class When> id offer(When when, const T &value)
    {
        return offer(when, T(value));
    }

    /* False if the item has left or was cancelled. Throws if the queue is closed. */
    template <class When> bool reschedule(id which, When when)
    {
        return found(delayq_reschedule_at(queue_, which, deadline_of(when)), "delayq_reschedule");
    }

    /* As reschedule, but only ever moves an item earlier. */
    template <class When> bool hasten(id which, When when)
    {
        return found(delayq_hasten_at(queue_, which, deadline_of(when)), "delayq_hasten");
    }

    /*
     * Makes sure that an item is not delivered again, and never waits. Empty if it has left, or is
     * held: its guard then destroys the value.
     */
    std::optional<T> remove(id which)
    {
        delayq_item item{};
        int result = Hold ? delayq_cancel(queue_, which, &item, 0, nullptr)
                          : delayq_remove(queue_, which, &item);
        return result != -EINPROGRESS && found(result, "delayq_remove") ? unbox(item)
                                                                        : std::nullopt;
    }

    /* As remove, but waits for a held item's guard. So the caller must not have that guard. */
    std::optional<T> cancel(id which)
    {
        static_assert(Hold, "only a dq::hold_queue knows when a consumer is done");
        delayq_item item{};
        int result = delayq_cancel(queue_, which, &item, DELAYQ_NEVER, nullptr);
        return found(result, "delayq_cancel") ? unbox(item) : std::nullopt;
    }

    /* Destroys the pending values and returns how many. Held items are cancelled, as by remove. */
    size_t clear() noexcept
    {
        box *first = nullptr;
        auto link = [](const delayq_item *item, void *list) {
            box *cleared = detail::box_of<T>(*item);
            cleared->next = std::exchange(*static_cast<box **>(list), cleared);
        };
        size_t count = delayq_clear(queue_, link, &first);
        while (first)
            delete std::exchange(first, first->next);
        return count;
    }

    void close() noexcept
    {
        delayq_close(queue_);
    }

    /* Blocks until a value is due. Empty once the queue is finished. A cancellation point. */
    std::optional<delivery> take()
    {
        return take_within(DELAYQ_NEVER, nullptr);
    }

    /* Also empty after `timeout`. */
    template <class Rep, class Period>
    std::optional<delivery> take_for(std::chrono::duration<Rep, Period> timeout)
    {
        return take_within(detail::nanoseconds(timeout), nullptr);
    }

#ifdef __cpp_lib_jthread
    /* Also empty once a stop is requested, even if values are due. They stay in the queue. */
    std::optional<delivery> take(const std::stop_token &stop)
    {
        return take_for(std::chrono::nanoseconds::max(), stop);
    }

    template <class Rep, class Period>
    std::optional<delivery> take_for(std::chrono::duration<Rep, Period> timeout,
                                     const std::stop_token &stop)
    {
        delayq_token token{};
        /* Its destructor waits for a call in progress, so the token outlives every use. */
        std::stop_callback on_stop(stop, [&] { delayq_interrupt(queue_, &token); });
        return take_within(detail::nanoseconds(timeout), &token);
    }
#endif

    /* Never blocks: empty if nothing is due. */
    std::optional<delivery> poll()
    {
        delayq_item item{};
        if (count_of(delayq_poll(queue_, &item, 1), "delayq_poll") == 0)
            return std::nullopt;
        return deliver(item);
    }

    /* The descriptor of delayq_fd. Call dispatch when it is readable, until finished(). */
    int fd() const
    {
        return detail::check(delayq_fd(queue_), "delayq_fd");
    }

    /*
     * As delayq_dispatch: passes up to `max` deliveries to `on_due` as rvalues, and returns how
     * many. An exception ends the call and reaches the caller; the items after it stay queued.
     * pthread_cancel is put off until the call returns.
     */
    template <class Function> size_t dispatch(Function &&on_due, size_t max = 1024)
    {
        std::exception_ptr error;
        auto pass = [&](const delayq_item &item) noexcept {
            try {
                if constexpr (Hold)
                    on_due(held<T>(queue_, item));
                else
                    on_due(std::move(std::unique_ptr<box>(detail::box_of<T>(item))->value));
            } catch (...) {
                error = std::current_exception();
                /* A callback that returns inside delayq_lock is the last of its dispatch. */
                delayq_lock(queue_);
            }
        };
        auto call = [](const delayq_item *item, void *arg) {
            (*static_cast<decltype(pass) *>(arg))(*item);
        };
        int cancel_state = 0;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
        int result = delayq_dispatch(queue_, max, call, &pass);
        pthread_setcancelstate(cancel_state, &cancel_state);
        if (error) {
            delayq_unlock(queue_);
            std::rethrow_exception(error);
        }
        return count_of(result, "delayq_dispatch");
    }

    /* Whether a take, poll or dispatch has found the queue closed, with no more to deliver. */
    bool finished() const noexcept
    {
        return finished_;
    }

    /* These two count pending values, due or not, and no held ones. */
    size_t size() const noexcept
    {
        return delayq_size(queue_);
    }

    bool empty() const noexcept
    {
        return size() == 0;
    }

    time_point now() const noexcept
    {
        return time_point(std::chrono::nanoseconds(delayq_now(queue_)));
    }

    /*
     * For the C calls that neither add nor take out items, such as delayq_get_stats and
     * delayq_advance. Inside delayq_lock, members would destroy values under the lock.
     */
    delayq *native_handle() const noexcept
    {
        return queue_;
    }

  private:
    using box = detail::box<T>;

    void swap(queue &other) noexcept
    {
        std::swap(queue_, other.queue_);
        std::swap(clock_, other.clock_);
        std::swap(creator_, other.creator_);
        finished_ = other.finished_.exchange(finished_);
    }

    void destroy_values() noexcept
    {
        /* In a child of fork, clearing would disarm the parent's timer. */
        if (getpid() != creator_)
            return;
        /* A value's destructor may offer another. */
        while (clear() > 0) {
        }
    }

    /* The clock is read after `delay` was worked out, so the deadline cannot be early. */
    int64_t deadline_after(int64_t delay) const
    {
        return detail::sum(delayq_now(queue_), delay);
    }

    template <class Rep, class Period>
    int64_t deadline_of(std::chrono::duration<Rep, Period> delay) const
    {
        return deadline_after(detail::nanoseconds(delay));
    }

    template <class Clock, class Duration>
    int64_t deadline_of(std::chrono::time_point<Clock, Duration> when) const
    {
        if constexpr (!std::is_same_v<Clock, queue_clock>) {
            /* libstdc++ and libc++ read these two straight from the kernel's clocks. */
            bool steady = std::is_same_v<Clock, std::chrono::steady_clock>;
            bool system = std::is_same_v<Clock, std::chrono::system_clock>;
            if (!(steady && clock_ == DELAYQ_CLOCK_MONOTONIC) &&
                !(system && clock_ == DELAYQ_CLOCK_REALTIME))
                return deadline_after(detail::nanoseconds_until(when));
        }
        return detail::nanoseconds(when.time_since_epoch());
    }

    static bool found(int result, const char *call)
    {
        return result != -ENOENT && detail::check(result, call) == 0;
    }

    size_t count_of(int result, const char *call)
    {
        if (result == -ESHUTDOWN)
            finished_ = true;
        if (result == -ESHUTDOWN || result == -ETIMEDOUT || result == -EINTR)
            return 0;
        return static_cast<size_t>(detail::check(result, call));
    }

    static std::optional<T> unbox(const delayq_item &item)
    {
        std::unique_ptr<box> owned(detail::box_of<T>(item));
        return std::optional<T>(std::in_place, std::move(owned->value));
    }

    std::optional<delivery> deliver(const delayq_item &item)
    {
        if constexpr (Hold)
            return held<T>(queue_, item);
        else
            return unbox(item);
    }

    std::optional<delivery> take_within(int64_t timeout, delayq_token *token)
    {
        delayq_item item{};
        int result = delayq_take_many(queue_, &item, 1, timeout < 0 ? 0 : timeout, token);
        if (count_of(result, "delayq_take") == 0)
            return std::nullopt;
        return deliver(item);
    }

    delayq *queue_ = nullptr;
    uint32_t clock_ = DELAYQ_CLOCK_MONOTONIC;
    pid_t creator_ = getpid();
    std::atomic<bool> finished_ = false;
};

} // namespace dq

#endif

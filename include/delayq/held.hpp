/* Part of <delayq.hpp>: dq::held, the guard for a value that a hold_queue has delivered. */
#ifndef DELAYQ_HELD_HPP
#define DELAYQ_HELD_HPP

#include <delayq/core.hpp>

#include <optional>

namespace dq
{
inline namespace v1_3
{

using id = delayq_id;

template <class T, bool Hold = false> class queue;

namespace detail
{

/* An item's data. The link lets `clear` collect values under the lock without allocating. */
template <class T> struct box {
    T value;
    box *next;
};

template <class T> box<T> *box_of(const delayq_item &item) noexcept
{
    return static_cast<box<T> *>(item.data);
}

template <class T> std::optional<T> unbox(const delayq_item &item)
{
    std::unique_ptr<box<T>> owned(box_of<T>(item));
    return std::optional<T>(std::in_place, std::move(owned->value));
}

/* `function` takes values out and destroys them. A cancel that finds one gone waits for that. */
template <class T, class Function> void dispose(delayq *queue, delayq_id id, Function function)
{
    if constexpr (std::is_trivially_destructible_v<T>)
        function();
    else
        while_cancels_wait(queue, id, function);
}

} // namespace detail

/*
 * While the guard lives, no other consumer gets the value. Its destructor ends the hold, and
 * destroys the value unless that is pending again or a waiting `cancel` has it. It may move to
 * another thread, and may outlive the queue.
 */
template <class T> class held
{
  public:
    held(held &&other) noexcept = default;

    held &operator=(held &&other) noexcept
    {
        held old(std::move(other));
        std::swap(core_, old.core_);
        std::swap(item_, old.item_);
        return *this;
    }

    ~held()
    {
        end_hold(delayq_done, [](T &) {});
    }

    /* Ends the hold now, and gives the value if the item has left the queue. */
    std::optional<T> done()
    {
        std::optional<T> left;
        end_hold(delayq_done, [&](T &value) { left.emplace(std::move(value)); });
        return left;
    }

    /* Ends the job for good, whatever was asked meanwhile. A waiting `cancel` finds it gone. */
    T finish()
    {
        std::optional<T> left;
        int result = end_hold(delayq_finish, [&](T &value) { left.emplace(std::move(value)); });
        detail::check(result, "delayq_finish");
        return std::move(*left);
    }

    /* Throws once the hold has ended, or after a move, when another thread may have the value. */
    T &operator*() const
    {
        if (!core_)
            throw detail::error(EINVAL, "this dq::held has no value");
        return detail::box_of<T>(item_)->value;
    }

    T *operator->() const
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
     * These make the value pending again once the hold ends: at its next tick, as by
     * delayq_repeat, or after `delay`, as by delayq_retry. A reschedule during the hold wins over
     * both. False if the item was cancelled or the queue is closed.
     */
    template <class Rep, class Period> bool repeat(std::chrono::duration<Rep, Period> period)
    {
        int64_t result = delayq_repeat(handle(), &item_, detail::nanoseconds(period), nullptr);
        return detail::accepted(result, "delayq_repeat");
    }

    template <class Rep, class Period> bool retry(std::chrono::duration<Rep, Period> delay)
    {
        int result = delayq_plan_retry_(handle(), item_.id, detail::nanoseconds(delay));
        return detail::accepted(result, "delayq_retry");
    }

    /* Whether remove, cancel or clear has been called on it during this hold. */
    bool cancelled() const noexcept
    {
        delayq_item unused{};
        return delayq_get(handle(), item_.id, &unused) == DELAYQ_HELD_CANCELLED;
    }

  private:
    friend class queue<T, true>;

    held(std::shared_ptr<detail::core> from, const delayq_item &item) noexcept
        : core_(std::move(from)), item_(item)
    {
    }

    delayq *handle() const noexcept
    {
        return core_ ? core_->queue : nullptr;
    }

    /* Returns what `end` does. If the item has left, `use` gets the value before it is destroyed.
     */
    template <class Use> int end_hold(decltype(delayq_done) *end, Use use)
    {
        std::shared_ptr<detail::core> core = std::move(core_);
        int result = -EINVAL;
        if (core)
            detail::dispose<T>(core->queue, item_.id, [&] {
                result = end(core->queue, item_.id);
                if (result == 0)
                    use(std::unique_ptr<detail::box<T>>(detail::box_of<T>(item_))->value);
            });
        return result;
    }

    std::shared_ptr<detail::core> core_; /* Null once the hold has ended. */
    delayq_item item_;
};

} // namespace v1_3
} // namespace dq

#endif

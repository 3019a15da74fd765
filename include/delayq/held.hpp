/* Part of <delayq.hpp>: dq::held, the guard for a value that a hold_queue has delivered. */
#ifndef DELAYQ_HELD_HPP
#define DELAYQ_HELD_HPP

#include <delayq/activity.hpp>

#include <optional>

namespace dq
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

/* Values that have left a hold_queue and are not yet destroyed, for `cancel` to wait for. */
struct disposal : activity {
    static constexpr delayq_id many = 0;

    explicit disposal(core &of) noexcept : owner(of)
    {
    }

    disposal(const disposal &) = delete;
    disposal &operator=(const disposal &) = delete;

    /* Call it under the same lock as took the values out. It lasts until the destructor. */
    template <class T> void begin(delayq_id which) noexcept
    {
        if constexpr (!std::is_trivially_destructible_v<T>) {
            begun = true;
            id = which;
            next = std::exchange(owner.disposals, this);
        }
    }

    ~disposal()
    {
        if (!begun)
            return;
        lock held(owner);
        unlink(owner.disposals, *this);
        end();
    }

    static void await(core &of, delayq_id which) noexcept
    {
        lock held(of);
        for (disposal *other = of.disposals; other;) {
            bool waited = (other->id == which || other->id == many) && other->wait(held, false);
            other = waited ? of.disposals : other->next;
        }
    }

    core &owner;
    bool begun = false;
    delayq_id id = many;
    disposal *next = nullptr;
};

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
        end_hold([&] { delete detail::box_of<T>(item_); });
    }

    /* Ends the hold now, and gives the value if the item has left the queue. */
    std::optional<T> done()
    {
        return end_hold([&] { return detail::unbox<T>(item_); });
    }

    /* Throws after `done` or a move, when another thread may have the value. */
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
     * delayq_repeat, or within `delay`. A time that another thread has set is not put off.
     * False if the item was cancelled or the queue is closed.
     */
    template <class Rep, class Period> bool repeat(std::chrono::duration<Rep, Period> period)
    {
        int64_t result = delayq_repeat(handle(), &item_, detail::nanoseconds(period), nullptr);
        return detail::accepted(result, "delayq_repeat");
    }

    template <class Rep, class Period> bool retry(std::chrono::duration<Rep, Period> delay)
    {
        int result = delayq_hasten(handle(), item_.id, detail::nanoseconds(delay));
        return detail::accepted(result, "delayq_hasten");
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

    /* Calls `dispose` if the item leaves the queue. */
    template <class Dispose> auto end_hold(Dispose dispose) -> decltype(dispose())
    {
        using result = decltype(dispose());
        std::shared_ptr<detail::core> core = std::move(core_);
        if (!core)
            return result();
        detail::disposal leaving(*core);
        {
            detail::lock locked(*core);
            if (delayq_done(core->queue, item_.id) != 0)
                return result();
            leaving.begin<T>(item_.id);
        }
        return dispose();
    }

    std::shared_ptr<detail::core> core_; /* Null once the hold has ended. */
    delayq_item item_;
};

} // namespace dq

#endif

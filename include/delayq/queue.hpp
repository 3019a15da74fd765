/* Part of <delayq.hpp>: dq::queue<T> owns values that can be taken only once they are due. */
#ifndef DELAYQ_QUEUE_HPP
#define DELAYQ_QUEUE_HPP

#include <delayq/held.hpp>

#include <new>

namespace dq
{
inline namespace v1_3
{

/* A DELAYQ_HOLD queue: it delivers a held<T> in place of a T, and keeps the value. */
template <class T> using hold_queue = queue<T, true>;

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
    explicit queue(delayq_options options)
    {
        if (!Hold && (options.flags & DELAYQ_HOLD) != 0)
            throw detail::error(EINVAL, "DELAYQ_HOLD needs dq::hold_queue");
        if (Hold)
            options.flags |= DELAYQ_HOLD;
        core_ = detail::core::create(options, delayq_create);
    }

    /* Ids, guards and the descriptor stay good. `other` is left empty, and refuses offers. */
    queue(queue &&other) noexcept = default;

    queue &operator=(queue &&other) noexcept
    {
        queue old(std::move(other));
        destroy_values();
        std::swap(core_, old.core_);
        return *this;
    }

    /* First join the threads that use the queue, and stop watching its descriptor. */
    ~queue()
    {
        destroy_values();
    }

    /*
     * Adding. A value that is refused stays with the caller. If T cannot be assigned, and moving it
     * may throw, that needs it to have a copy constructor, and memory not to have run out.
     */

    /* Throws if the queue is closed or full. */
    template <class When> id offer(When when, T &&value)
    {
        id offered = 0;
        offer(when, std::move(value), offered);
        return offered;
    }

    /* Stores the id before any thread can take the value, and so free the place that it goes. */
    template <class When> void offer(When when, T &&value, id &stored)
    {
        detail::check(add(when, value, stored, without_waiting), "delayq_offer");
    }

    /* Empty if the queue is closed or full. */
    template <class When> std::optional<id> try_offer(When when, T &&value)
    {
        return try_add(when, value, without_waiting);
    }

    /* Waits for room. Empty if the queue is closed. A cancellation point. */
    template <class When> std::optional<id> put(When when, T &&value)
    {
        return try_add(when, value, waiting{nullptr});
    }

#ifdef __cpp_lib_jthread
    /* Also empty once a stop is requested. */
    template <class When> std::optional<id> put(When when, T &&value, const std::stop_token &stop)
    {
        return core().until_stopped(
            stop, [&](delayq_token *token) { return try_add(when, value, waiting{token}); });
    }

    template <class When>
    std::optional<id> put(When when, const T &value, const std::stop_token &stop)
    {
        return put(when, T(value), stop);
    }
#endif

    /* The same, with a copy of the value. */
    template <class When> id offer(When when, const T &value)
    {
        return offer(when, T(value));
    }

    template <class When> void offer(When when, const T &value, id &stored)
    {
        offer(when, T(value), stored);
    }

    template <class When> std::optional<id> try_offer(When when, const T &value)
    {
        return try_offer(when, T(value));
    }

    template <class When> std::optional<id> put(When when, const T &value)
    {
        return put(when, T(value));
    }

    /* Changing */

    /* False if the item has left or was cancelled, or the queue is closed. */
    template <class When> bool reschedule(id which, When when)
    {
        int result = delayq_reschedule_at(native_handle(), which, core().deadline_of(when));
        return detail::accepted(result, "delayq_reschedule");
    }

    /* As reschedule, but only ever moves an item earlier. */
    template <class When> bool hasten(id which, When when)
    {
        int result = delayq_hasten_at(native_handle(), which, core().deadline_of(when));
        return detail::accepted(result, "delayq_hasten");
    }

    /*
     * Makes sure that an item is not delivered again, and never waits. Empty if it has left, or is
     * held: its guard then destroys the value.
     */
    std::optional<T> remove(id which)
    {
        delayq_item item{};
        int result = Hold ? delayq_cancel(native_handle(), which, &item, 0, nullptr)
                          : delayq_remove(native_handle(), which, &item);
        if (result == -EINPROGRESS || !found(result, "delayq_remove"))
            return std::nullopt;
        return detail::unbox<T>(item);
    }

    /* Takes out the earliest pending value, due or not, as to save it at shutdown. */
    std::optional<T> remove_earliest()
    {
        delayq_item item{};
        {
            detail::lock locked(core());
            if (!found(delayq_peek(native_handle(), &item), "delayq_peek"))
                return std::nullopt;
            delayq_remove(native_handle(), item.id, nullptr);
        }
        return detail::unbox<T>(item);
    }

    /*
     * As remove, but waits for a held item's guard, so the caller must not have it: in that item's
     * dispatch function this throws. If it is empty, the value has been destroyed or given to
     * another caller.
     */
    std::optional<T> cancel(id which)
    {
        static_assert(Hold, "only a dq::hold_queue knows when a consumer is done");
        delayq_item item{};
        int result = delayq_cancel(native_handle(), which, &item, DELAYQ_NEVER, nullptr);
        if (!found(result, "delayq_cancel"))
            return std::nullopt;
        return detail::unbox<T>(item);
    }

    /*
     * Waits for every job to end, but for those that are never due. A value that has left may not
     * yet be destroyed. A cancellation point.
     */
    void flush()
    {
        static_assert(Hold, "only a dq::hold_queue knows when a consumer is done");
        core().flush(DELAYQ_NEVER, nullptr);
    }

#ifdef __cpp_lib_jthread
    /* False if a stop was requested first. */
    bool flush(const std::stop_token &stop)
    {
        static_assert(Hold, "only a dq::hold_queue knows when a consumer is done");
        return core().until_stopped(
            stop, [&](delayq_token *token) { return core().flush(DELAYQ_NEVER, token); });
    }
#endif

    /* Destroys the pending values and returns how many. Held items are cancelled, as by remove. */
    size_t clear() noexcept
    {
        std::shared_ptr<detail::core> shared = core_; /* A value may own the queue. */
        size_t count = 0;
        if (shared)
            detail::dispose<T>(shared->queue, 0, [&] {
                for (box *first = take_out_all(*shared); first; count++)
                    delete std::exchange(first, first->next);
            });
        return count;
    }

    /* Refuses new values and deadlines. Pending values are still delivered. */
    void close() noexcept
    {
        delayq_close(native_handle());
    }

    /* Consuming */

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
        return core().until_stopped(stop, [&](delayq_token *token) {
            return take_within(detail::nanoseconds(timeout), token);
        });
    }
#endif

    /* Never blocks: empty if nothing is due. */
    std::optional<delivery> poll()
    {
        delayq_item item{};
        if (core().count_of(delayq_poll(native_handle(), &item, 1), "delayq_poll") == 0)
            return std::nullopt;
        return deliver(item);
    }

    /* Call dispatch whenever this is readable, until finished(). Never close it. */
    int fd() const
    {
        return detail::check(delayq_fd(native_handle()), "delayq_fd");
    }

    /*
     * As delayq_dispatch: passes up to `max` deliveries to `on_due` as rvalues, and returns how
     * many. An exception ends the call and reaches the caller; the items after it stay queued.
     * pthread_cancel is put off until the call returns, and `on_due` must not call pthread_exit.
     */
    template <class Function> size_t dispatch(Function &&on_due, size_t max = 1024)
    {
        /* Its own share, as `on_due` may move or destroy the queue. */
        std::shared_ptr<detail::core> shared = core_;
        auto pass = [&](const delayq_item &item) {
            shared->carry(detail::catch_from([&] {
                if constexpr (Hold)
                    on_due(held<T>(shared, item));
                else
                    on_due(std::move(std::unique_ptr<box>(detail::box_of<T>(item))->value));
            }));
        };
        auto call = [](const delayq_item *item, void *arg) {
            (*static_cast<decltype(pass) *>(arg))(*item);
        };
        return core().dispatch(max, call, &pass);
    }

    /* Looking */

    /* Whether a take, poll or dispatch has found the queue closed, with no more to deliver. */
    bool finished() const noexcept
    {
        return core_ && core_->finished;
    }

    /* These two count pending values, due or not, and no held ones. */
    size_t size() const noexcept
    {
        return delayq_size(native_handle());
    }

    bool empty() const noexcept
    {
        return size() == 0;
    }

    time_point now() const noexcept
    {
        return time_point(std::chrono::nanoseconds(delayq_now(native_handle())));
    }

    /*
     * For the C calls that neither add nor take out items, such as delayq_get_stats and
     * delayq_advance. Inside delayq_lock, members would destroy values under the lock.
     */
    delayq *native_handle() const noexcept
    {
        return core_ ? core_->queue : nullptr;
    }

  private:
    using box = detail::box<T>;

    detail::core &core() const
    {
        if (!core_)
            throw detail::error(EINVAL, "this dq::queue was moved from");
        return *core_;
    }

    /* The two ways to add an item. */
    static constexpr auto without_waiting = delayq_offer_at;

    struct waiting {
        delayq_token *token;

        int operator()(delayq *to, int64_t deadline, void *data, id *stored) const
        {
            return delayq_put_at(to, deadline, data, stored, DELAYQ_NEVER, token);
        }
    };

    /* Once the item is in, a consumer may free `value` and `stored`, so they are left alone. */
    template <class When, class Way> int add(When when, T &value, id &stored, Way way)
    {
        /* It may be part of a derived object, and then cannot be made again in its place. */
        constexpr bool copy = !std::is_move_assignable_v<T> && std::is_polymorphic_v<T> &&
                              std::is_copy_constructible_v<T>;
        using source = std::conditional_t<copy, T &, T &&>;
        int64_t deadline = core().deadline_of(when);
        std::unique_ptr<box> made(new box{static_cast<source>(value), nullptr});
        int result = way(native_handle(), deadline, made.get(), &stored);
        if (result == 0)
            static_cast<void>(made.release()); /* NOLINT(bugprone-unused-return-value) */
        else
            give_back(made->value, value, result);
        return result;
    }

    static void give_back([[maybe_unused]] T &refused, [[maybe_unused]] T &place,
                          [[maybe_unused]] int refusal)
    {
        if constexpr (std::is_move_assignable_v<T>)
            place = std::move(refused);
        else if constexpr (!std::is_polymorphic_v<T>)
            remake(place, refused, refusal);
    }

    /*
     * A lambda, or a struct with a const member, cannot be assigned, so it is made again in its
     * place. Moving the struct copies that member, which needs memory. Copying all of it beforehand
     * may not compile, whatever the trait says.
     */
    /* NOLINTNEXTLINE(bugprone-exception-escape): the caller would destroy `place` again. */
    static void remake(T &place, T &refused, int refusal) noexcept
    {
        if (!std::is_nothrow_move_constructible_v<T> &&
            (!std::is_copy_constructible_v<T> || refusal == -ENOMEM))
            return;
        place.~T();
        ::new (const_cast<std::remove_const_t<T> *>(std::addressof(place))) T(std::move(refused));
    }

    template <class When, class Way> std::optional<id> try_add(When when, T &value, Way way)
    {
        id offered = 0;
        int result = add(when, value, offered, way);
        if (result == -ESHUTDOWN || result == -ENOSPC || result == -EINTR)
            return std::nullopt;
        detail::check(result, "delayq_offer");
        return offered;
    }

    /* Returns them as a list. A clear that has a callback would spend time on their order. */
    static box *take_out_all(const detail::core &from) noexcept
    {
        box *first = nullptr;
        auto link = [](const delayq_item *item, void *list) {
            box *cleared = detail::box_of<T>(*item);
            cleared->next = std::exchange(*static_cast<box **>(list), cleared);
        };
        detail::lock locked(from);
        delayq_foreach(from.queue, link, &first);
        delayq_clear(from.queue, nullptr, nullptr);
        return first;
    }

    void destroy_values() noexcept
    {
        /* A value's destructor may offer another. */
        while (clear() > 0) {
        }
    }

    static bool found(int result, const char *call)
    {
        return result != -ENOENT && detail::check(result, call) == 0;
    }

    std::optional<delivery> deliver(const delayq_item &item)
    {
        if constexpr (Hold)
            return held<T>(core_, item);
        else
            return detail::unbox<T>(item);
    }

    std::optional<delivery> take_within(int64_t timeout, delayq_token *token)
    {
        delayq_item item{};
        if (!core().take(item, timeout, token))
            return std::nullopt;
        return deliver(item);
    }

    std::shared_ptr<detail::core> core_; /* Null after a move. */
};

} // namespace v1_3
} // namespace dq

#endif

/* Part of <delayq.hpp>: dq::timer calls a function later, on the threads that serve dq::timers. */
#ifndef DELAYQ_TIMER_HPP
#define DELAYQ_TIMER_HPP

#include <delayq/activity.hpp>
#include <delayq/task.hpp>

namespace dq
{

/*
 * Runs the functions of its timers on the caller's threads or event loop. It starts no thread.
 * An exception from a function ends that run or dispatch and reaches its caller. No timer is lost,
 * and one that repeats goes on.
 */
class timers
{
  public:
    timers() : timers(delayq_options{})
    {
    }

    explicit timers(delayq_options options)
    {
        options.flags |= DELAYQ_HOLD;
        core_ = detail::core::create(options);
    }

    timers(const timers &) = delete;
    timers &operator=(const timers &) = delete;

    /* Closes it and cancels the pending timers, which may outlive it. First stop watching fd(). */
    ~timers();

    /* Runs functions until it is finished. Any number of threads may run. */
    void run()
    {
        run_until(nullptr);
    }

#ifdef __cpp_lib_jthread
    /* Also returns once a stop is requested. Pending timers stay. */
    void run(const std::stop_token &stop)
    {
        std::shared_ptr<detail::core> core = core_;
        core->until_stopped(stop, [&](delayq_token *token) { run_until(token); });
    }
#endif

    /* Call dispatch whenever this is readable, until finished(). Never close it. */
    int fd() const
    {
        return detail::check(delayq_fd(core_->queue), "delayq_fd");
    }

    /* Runs up to `max` functions that are due, and returns how many. As queue::dispatch. */
    size_t dispatch(size_t max = 1024);

    /* Refuses new deadlines. Pending timers still run, once each, and then it is finished. */
    void close() noexcept
    {
        delayq_close(core_->queue);
    }

    /* Whether a run or dispatch has found it closed, with no timer pending. */
    bool finished() const noexcept
    {
        return core_->finished;
    }

    /* For delayq_get_stats, delayq_advance and the like. */
    delayq *native_handle() const noexcept
    {
        return core_->queue;
    }

  private:
    friend class timer;

    void run_until(delayq_token *token);

    std::shared_ptr<detail::core> core_;
};

/*
 * A timer that is safe as a member of the object that its function uses, like std::stop_callback.
 * Declare it last, so that it is destroyed first. Its runs never overlap.
 */
class timer
{
  public:
    explicit timer(timers &owner) noexcept : core_(owner.core_)
    {
    }

    timer(const timer &) = delete;
    timer &operator=(const timer &) = delete;

    /* As cancel. */
    ~timer()
    {
        detail::lock held(*core_);
        stop(held, true);
        for (visit *other = visits_; other; other = other->next)
            other->target = nullptr;
    }

    /* Each first does as cancel. The function may be move-only. False once the owner is closed. */
    template <class When, class Function> bool start(When when, Function &&function)
    {
        return set(core_->deadline_of(when), 0, task::of(std::forward<Function>(function)));
    }

    /* The first run is one period from now. Ticks do not drift, and missed ones are skipped. */
    template <class Period, class Function> bool repeat(Period period, Function &&function)
    {
        int64_t length = detail::nanoseconds(period);
        if (length <= 0)
            throw detail::error(EINVAL, "dq::timer::repeat needs a period above zero");
        return set(core_->deadline_after(length), length,
                   task::of(std::forward<Function>(function)));
    }

    /*
     * Moves the deadline and keeps the function. False if that is running or has run for the last
     * time, or if the owner is closed.
     */
    template <class When> bool reschedule(When when)
    {
        int64_t deadline = core_->deadline_of(when);
        detail::lock held(*core_);
        return task_ && detail::accepted(delayq_reschedule_at(core_->queue, id_, deadline),
                                         "delayq_reschedule");
    }

    /*
     * True if it prevented a run that had not begun. On return the function is not running, will
     * not run, and has been destroyed. From the function itself it does not wait, so a function may
     * cancel, restart or destroy its own timer. Of two functions that cancel each other's timers,
     * one does not wait, and the other goes on only when that one has ended. A destructor is the
     * one that waits, unless both calls are destructors.
     */
    bool cancel() noexcept
    {
        detail::lock held(*core_);
        return stop(held, false).prevented;
    }

  private:
    friend class timers;

    using task = detail::task;

    /* A call that releases the lock, and must learn if the timer is destroyed meanwhile. */
    struct visit : detail::activity {
        timer *target = nullptr; /* Null once it is. */
        visit *next = nullptr;
        bool repeats = false; /* It is running a task that goes back to the timer afterwards. */

        void enter(timer &visited) noexcept
        {
            target = &visited;
            next = std::exchange(visited.visits_, this);
        }

        void leave() noexcept
        {
            if (target)
                detail::unlink(target->visits_, *this);
        }
    };

    /* One run of a task. The destructor ends it, whether the function returned or threw. */
    class firing
    {
      public:
        firing(detail::core &core, const delayq_item &item) noexcept : core_(core), item_(item)
        {
        }

        firing(const firing &) = delete;
        firing &operator=(const firing &) = delete;

        /* False if the timer was moved or cancelled since the delivery. It may then be gone. */
        bool run()
        {
            {
                detail::lock held(core_);
                delayq_item unused{};
                if (delayq_get(core_.queue, item_.id, &unused) != DELAYQ_HELD) {
                    delayq_done(core_.queue, item_.id);
                    return false;
                }
                timer &due = *static_cast<timer *>(item_.data);
                task_ = std::move(due.task_);
                visit_.enter(due);
                visit_.repeats = due.period_ > 0;
                due.active_ = &visit_;
            }
            task_();
            return true;
        }

        ~firing()
        {
            if (!task_)
                return;
            detail::lock held(core_);
            if (std::exchange(visit_.repeats, false) &&
                delayq_repeat(core_.queue, &item_, visit_.target->period_, nullptr) >= 0)
                visit_.target->task_ = std::move(task_);
            else
                destroy(held, std::move(task_));
            /* A waiting cancel gets the next task before any other thread can run it. */
            bool awaited = visit_.end();
            timer *fired = visit_.target;
            bool again = fired && fired->task_ && !awaited;
            if (delayq_done(core_.queue, item_.id) == 1 && !again)
                delayq_remove(core_.queue, item_.id, nullptr);
            if (fired)
                fired->active_ = nullptr;
            if (fired && !again)
                fired->id_ = 0;
            visit_.leave();
        }

      private:
        detail::core &core_;
        delayq_item item_;
        visit visit_;
        task task_;
    };

    /* `next` outlives the lock, so a task that is refused is destroyed outside it. */
    bool set(int64_t deadline, int64_t period, task &&next)
    {
        detail::lock held(*core_);
        if (stop(held, false).destroyed)
            return false;
        /* During a run the item is held, so the next run cannot begin before this one ends. */
        int result = active_ ? delayq_reschedule_at(core_->queue, id_, deadline)
                             : delayq_offer_at(core_->queue, deadline, this, &id_);
        if (!detail::accepted(result, "dq::timer::start"))
            return false;
        task_ = std::move(next);
        period_ = period;
        return true;
    }

    struct outcome {
        bool prevented;
        bool destroyed; /* The timer was, by a function or its destructor. */
    };

    /* Leaves the timer with no task, and with no activity but one that cannot be waited for. */
    outcome stop(detail::lock &held, bool will_free) noexcept
    {
        if (active_ || task_.has_destructor())
            return stop_with_care(held, will_free);
        drop_item();
        bool prevented = static_cast<bool>(task_);
        task_.reset();
        return {prevented, false};
    }

    outcome stop_with_care(detail::lock &held, bool will_free) noexcept
    {
        held.keep_alive(core_);
        visit self;
        self.enter(*this);
        bool prevented = false;
        while (self.target) {
            if (active_ && active_->wait(held, will_free))
                continue;
            if (active_) {
                prevented |= std::exchange(active_->repeats, false);
            } else {
                drop_item();
                active_ = &self;
            }
            if (!task_)
                break;
            prevented = true;
            destroy(held, std::move(task_));
        }
        if (self.target && active_ == &self)
            active_ = nullptr;
        self.end();
        self.leave();
        /* NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): it has left the list. */
        return {prevented, !self.target};
    }

    /* If a thread has just taken the item, it finds it cancelled and leaves the timer alone. */
    void drop_item() noexcept
    {
        if (id_ != 0)
            delayq_cancel(core_->queue, std::exchange(id_, 0), nullptr, 0, nullptr);
    }

    static void destroy(detail::lock &held, task unwanted) noexcept
    {
        if (unwanted.has_destructor())
            held.release_during([&] { unwanted.reset(); });
    }

    std::shared_ptr<detail::core> core_;
    /* The queue's lock guards the rest. */
    delayq_id id_ = 0;        /* Its item, pending or held, or 0. */
    task task_;               /* The one to run next. One that is running is not here. */
    int64_t period_ = 0;      /* 0 to run once. */
    visit *active_ = nullptr; /* The visit that is running or destroying a task. */
    visit *visits_ = nullptr;
};

inline timers::~timers()
{
    detail::lock held(*core_);
    close();
    delayq_item first{};
    while (delayq_peek(core_->queue, &first) == 0)
        static_cast<timer *>(first.data)->stop(held, false);
    /* A function that is running may have restarted its timer. */
    delayq_clear(core_->queue, nullptr, nullptr);
}

/* These two keep their own share of the core, as a function may destroy the dq::timers. */
inline void timers::run_until(delayq_token *token)
{
    std::shared_ptr<detail::core> core = core_;
    delayq_item item{};
    while (core->take(item, DELAYQ_NEVER, token))
        timer::firing(*core, item).run();
}

inline size_t timers::dispatch(size_t max)
{
    std::shared_ptr<detail::core> core = core_;
    size_t count = 0;
    core->dispatch(max, [&](const delayq_item &item) {
        if (timer::firing(*core, item).run())
            count++;
    });
    return count;
}

} // namespace dq

#endif

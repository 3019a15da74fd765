/* Part of <delayq.hpp>: dq::timer calls a function later, on the threads that serve dq::timers. */
#ifndef DELAYQ_TIMER_HPP
#define DELAYQ_TIMER_HPP

#include <delayq/functions.hpp>

namespace dq
{
inline namespace v1_3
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
        : core_(detail::core::create(options, delayq_create_timers))
    {
    }

    timers(const timers &) = delete;
    timers &operator=(const timers &) = delete;

    /* Stops it and destroys the functions. Timers may outlive it. First stop watching fd(). */
    ~timers()
    {
        if (core_->is_parents())
            return;
        stop();
        detail::lock held(*core_);
        while (detail::functions *first = core_->open_timers) {
            first->remove_from_owner();
            first->orphan(held, first->is_running(delayq_timer_get(first->timer, nullptr)));
        }
    }

    /* Runs functions until it is finished. Any number of threads may run. */
    void run()
    {
        std::shared_ptr<detail::core> core = core_; /* A function may destroy this. */
        run_until(*core, nullptr);
        core->finished = true;
    }

#ifdef __cpp_lib_jthread
    /* Also returns once a stop is requested. Pending timers stay. */
    void run(const std::stop_token &token)
    {
        std::shared_ptr<detail::core> core = core_;
        core->until_stopped(token, [&](delayq_token *raised) { run_until(*core, raised); });
        if (!token.stop_requested())
            core->finished = true;
    }
#endif

    /* Call dispatch whenever this is readable, until finished(). Never close it. */
    int fd() const
    {
        return detail::check(delayq_fd(core_->queue), "delayq_fd");
    }

    /* Runs up to `max` functions that are due, and returns how many. As queue::dispatch. */
    size_t dispatch(size_t max = 1024)
    {
        return std::shared_ptr<detail::core>(core_)->dispatch(max, nullptr, nullptr);
    }

    /* Waits until other threads have run every function that is due. In a function it throws. */
    void flush()
    {
        core_->flush(delayq_now(core_->queue), nullptr);
    }

    /* Refuses new deadlines. Pending timers still run, once each, and then it is finished. */
    void close() noexcept
    {
        delayq_close(core_->queue);
    }

    /* Closes it and stops every timer, so that it is finished now. It never waits. */
    void stop() noexcept
    {
        close();
        delayq_clear(core_->queue, nullptr, nullptr);
    }

    /* Whether a run or dispatch has found it closed, with no timer pending. */
    bool finished() const noexcept
    {
        return core_->finished;
    }

    /* How many timers are pending and not running. */
    size_t size() const noexcept
    {
        return delayq_size(core_->queue);
    }

    time_point now() const noexcept
    {
        return time_point(std::chrono::nanoseconds(delayq_now(core_->queue)));
    }

    /* For delayq_get_stats, delayq_advance and the like, but not for running the timers. */
    delayq *native_handle() const noexcept
    {
        return core_->queue;
    }

  private:
    friend class timer;

    static void run_until(detail::core &core, delayq_token *token)
    {
        int result = delayq_run_timers(core.queue, token);
        core.throw_if_carried();
        detail::check(result, "delayq_run_timers");
    }

    std::shared_ptr<detail::core> core_;
};

/*
 * A timer that is safe as a member of the object that its function uses, like std::stop_callback.
 * Declare it last, so that it is destroyed first. Its runs never overlap. A function may be
 * move-only, and outlives its own run even if that destroys the timer.
 */
class timer
{
  public:
    /* The function stays as long as the timer and its owner do. Both throw if there is no room. */
    template <class Function>
    timer(timers &owner, Function &&function)
        : timer(owner, task::of(std::forward<Function>(function)),
                functions::call<std::decay_t<Function>>)
    {
    }

    explicit timer(timers &owner) : timer(owner, task(), functions::call<void>)
    {
    }

    timer(const timer &) = delete;
    timer &operator=(const timer &) = delete;

    /* As close. It leaves a closed timer in memory, as a sibling's function may yet start it. */
    ~timer()
    {
        close();
        std::shared_ptr<functions> last;
        task unwanted;
        detail::lock held(*core_);
        if (core_->is_parents()) {
            delayq_timer_close(&timer_);
            if (!functions_->begun)
                functions_->owner.reset();
            return;
        }
        last = std::move(std::exchange(functions_, nullptr)->self);
        last->timer = nullptr;
        if (!last->begun) /* Else the run has a share, and that destroys it. */
            unwanted = std::move(last->fixed);
    }

    /*
     * These set the next run, in place of any other, in any state. They never wait. False if the
     * timer has no function, or it or its owner is closed.
     */
    template <class When> bool start(When when)
    {
        return restart(when, 0);
    }

    /* Ticks do not drift, and missed ones are skipped. */
    template <class When, class Rep, class Ratio>
    bool repeat(When first, std::chrono::duration<Rep, Ratio> period)
    {
        return restart(first, length_of(period));
    }

    template <class Period> bool repeat(Period period)
    {
        return repeat(period, period);
    }

    /*
     * These two first do as cancel. Their function runs in place of the constructor's, until a
     * cancel, or the end of a run that has no other to come. Then it is destroyed.
     */
    template <class When, class Function> bool start(When when, Function &&function)
    {
        return give(core_->deadline_of(when), 0, task::of(std::forward<Function>(function)));
    }

    template <class Period, class Function> bool repeat(Period period, Function &&function)
    {
        int64_t length = length_of(period);
        return give(core_->deadline_after(length), length,
                    task::of(std::forward<Function>(function)));
    }

    /* Moves the deadline. False if it is running or not pending, or if the owner is closed. */
    template <class When> bool reschedule(When when)
    {
        int result = delayq_timer_move_(&timer_, core_->deadline_of(when), -1);
        return detail::accepted(result, "dq::timer::reschedule");
    }

    /* No run begins until the next start. True if it prevented one. It never waits. */
    bool stop() noexcept
    {
        return functions::is_started(delayq_timer_stop(&timer_));
    }

    /*
     * As stop, but on return no function is running, and one from a start has been destroyed. It
     * does not wait for its caller's own function, nor for one that is waiting for the caller.
     */
    bool cancel() noexcept
    {
        detail::lock held(*core_);
        return functions_ && functions_->cancel(held);
    }

    /* As cancel, and later starts are refused. */
    void close() noexcept
    {
        {
            detail::lock held(*core_);
            functions *closing = functions_;
            if (!closing || core_->is_parents())
                return;
            closing->remove_from_owner();
            closing->cancel(held);
            if (!closing->timer)
                return;
        }
        delayq_timer_close(&timer_);
    }

    /* Whether a run is to come. */
    bool pending() const noexcept
    {
        return functions::is_started(delayq_timer_get(&timer_, nullptr));
    }

    /* That run's time, or else time_point::max(). */
    time_point deadline() const noexcept
    {
        int64_t next = DELAYQ_NEVER;
        delayq_timer_get(&timer_, &next);
        return time_point(std::chrono::nanoseconds(next));
    }

  private:
    using functions = detail::functions;
    using task = detail::task;

    timer(timers &owner, task fixed, delayq_timer_fn *call)
        : core_(owner.core_), has_fixed_(static_cast<bool>(fixed))
    {
        std::shared_ptr<functions> made(new functions);
        detail::lock held(*core_);
        detail::check(delayq_timer_init(&timer_, core_->queue, call, made.get()), "dq::timer");
        made->owner = core_;
        made->self = made;
        made->timer = &timer_;
        made->id = delayq_timer_id_(&timer_);
        made->fixed = std::move(fixed);
        made->add_to_owner();
        functions_ = made.get();
    }

    template <class Period> static int64_t length_of(Period period)
    {
        int64_t length = detail::nanoseconds(period);
        if (length <= 0)
            throw detail::error(EINVAL, "dq::timer::repeat needs a period above zero");
        return length;
    }

    template <class Rep, class Ratio>
    bool start_in_c(std::chrono::duration<Rep, Ratio> delay, int64_t period)
    {
        int result = delayq_timer_start(&timer_, detail::nanoseconds(delay), period);
        return detail::accepted(result, "dq::timer::start");
    }

    template <class When> bool start_in_c(When when, int64_t period)
    {
        return start_at(core_->deadline_of(when), period);
    }

    bool start_at(int64_t deadline, int64_t period)
    {
        int result = delayq_timer_start_at(&timer_, deadline, period);
        return detail::accepted(result, "dq::timer::start");
    }

    /* One that is pending has a function. Any other may be losing its last. */
    template <class When> bool restart(When when, int64_t period)
    {
        if (has_fixed_)
            return start_in_c(when, period);
        int64_t deadline = core_->deadline_of(when);
        if (detail::accepted(delayq_timer_move_(&timer_, deadline, period), "dq::timer::start"))
            return true;
        detail::lock held(*core_);
        return functions_ && functions_->has_given && start_at(deadline, period);
    }

    /* `function` outlives the lock, so one that is refused is destroyed outside it. */
    bool give(int64_t deadline, int64_t period, task &&function)
    {
        detail::lock held(*core_);
        functions *mine = functions_;
        if (!mine)
            return false;
        /* If it is pending, with nothing to destroy or wait for, moving it does all the rest. */
        if (!mine->link || delayq_timer_move_(&timer_, deadline, period) < 0 ||
            mine->given.has_destructor() || mine->disposals > 0) {
            mine->cancel(held);
            if (!mine->link || !start_at(deadline, period))
                return false;
        }
        mine->given = std::move(function);
        mine->has_given = true;
        return true;
    }

    mutable delayq_timer timer_;
    std::shared_ptr<detail::core> core_;
    const bool has_fixed_;
    functions *functions_ = nullptr; /* Guarded by the queue's lock. Null once it is destroyed. */
};

} // namespace v1_3
} // namespace dq

#endif

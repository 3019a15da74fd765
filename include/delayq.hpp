/*
 * delayq for C++17.
 *
 *   dq::timer, dq::timers   Call a function later. Safe as a class member.    <delayq/timer.hpp>
 *   dq::queue<T>            Owns values that can be taken once they are due.  <delayq/queue.hpp>
 *   dq::hold_queue<T>       The same, with retries and cancelling.            <delayq/queue.hpp>
 *
 * The promises of <delayq.h> hold. A call that has no value to give returns an empty optional, and
 * other failures throw std::system_error with the C call's errno. Every member is thread-safe,
 * except moving and destroying. None of your code runs under the queue's lock, so your functions
 * and destructors may use timers and queues.
 *
 * A `when` is any std::chrono duration or time point. It is rounded up to a nanosecond; NaN, and
 * 292 years or more, mean never. A time point of another clock than the queue's stands for the
 * time left until it.
 */
#ifndef DELAYQ_HPP
#define DELAYQ_HPP

#include <delayq/queue.hpp>
#include <delayq/timer.hpp>

#endif

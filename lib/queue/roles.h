/*
 * Which blocked takers look at the queue, and when. The leader sleeps until the head is due, and
 * the deputy until the item after it. Followers sleep until they are roused. A role is only a place
 * in the list, and a roused taker fills one until it is back or has stalled.
 */
#ifndef DQ_ROLES_H
#define DQ_ROLES_H

#include "state.h"

/* The alarm for a taker that has found nothing due. */
int64_t dq_choose_alarm(delayq *queue);

/* Rouses takers, if that is needed for two of them to look in time. `head` is a deadline. */
void dq_fill_roles(delayq *queue, int64_t head);

/* An item that is given a deadline before this may need a role filled. */
int64_t dq_roles_last_alarm(const delayq *queue);

/* Call it when a taker that slept has taken its share. */
void dq_rouse_for_burst(delayq *queue);

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/* Cases that change the link's card_* settings. */
#ifndef CARDS_CARD_H
#define CARDS_CARD_H

#include "selftest.h"

/* Opened afresh for each case. */
extern struct device *device;
/* What ibv_query_device() said after the latest set_card(). */
extern struct ibv_device_attr advertised;

/* Writes card_@name, and checks that the two ways to query the device then agree. */
void set_card(const char *name, uint32_t value);
/* Runs a case, and then puts every setting back. */
void run_case(void (*test)(void), const char *name);

/* These return NULL with errno. */
struct ibv_qp *try_qp(enum ibv_qp_type type, struct ibv_qp_cap *cap);
struct ibv_srq *try_srq(uint32_t max_wr, uint32_t max_sge);
int try_attach(struct ibv_qp *qp, int group);

#define CHECK_REFUSED(make, error) ({ CHECK(!(make)); CHECK_EQ(errno, error); })

#endif

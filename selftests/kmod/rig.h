/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The fixture of the kernel verbs tests: two connected RC queue pairs and
 * memory to move between them. KUnit releases all of it when a case ends.
 */
#ifndef FERRULE_TEST_RIG_H
#define FERRULE_TEST_RIG_H

#include <kunit/test.h>
#include <rdma/ib_verbs.h>

#define RIG_DEPTH	64
#define RIG_SGES	6
#define RIG_REQUESTS	256
#define RIG_QKEY	0x11223344
#define RIG_PATIENCE	(60 * HZ)

/* What memory holds wherever no transfer should write. */
#define RIG_GUARD	0xa5

#define RIG_ALL_ACCESS	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE)

/* One posted work request and, once @done, its completion. */
struct rig_request {
	struct ib_cqe cqe;
	struct completion done;
	struct ib_wc wc;
	atomic_t *clock;
	int order;
};

struct rig {
	struct ib_device *device;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_qp *local, *remote;
	/* Those two, and any more that the case has made. */
	struct ib_qp *qps[4];
	size_t qp_count;
	/* They outlive the queue pairs, which may still complete them after a failure. */
	struct rig_request requests[RIG_REQUESTS];
	atomic_t used, clock;
};

/* One folio, mapped for DMA as a whole and filled with RIG_GUARD. */
struct rig_buffer {
	struct ib_device *device;
	struct folio *folio;
	u8 *bytes;
	size_t size;
	u64 dma;
};

int rig_suite_init(struct kunit_suite *suite);
void rig_suite_exit(struct kunit_suite *suite);
int rig_init(struct kunit *test);
void rig_exit(struct kunit *test);

/* Resets both queue pairs and connects them again, as is needed after an error. */
void rig_connect(struct kunit *test);

/* The queue pair is destroyed when the case ends, before anything else. */
struct ib_qp *rig_create_qp(struct kunit *test, struct ib_qp_init_attr *init);
/* Takes a queue pair of any type from RESET to RTS. */
void rig_connect_qp(struct kunit *test, struct ib_qp *qp, struct ib_qp *peer);
/* The path from the device to itself. */
struct rdma_ah_attr rig_own_address(struct kunit *test);

struct rig_buffer *rig_buffer(struct kunit *test, size_t size);
struct ib_sge rig_sge(struct kunit *test, struct rig_buffer *buffer, size_t offset, u32 length);
void rig_fill(u8 *bytes, size_t length, u64 seed);

/* For a case that posts by itself: the request whose cqe to put in the work request. */
struct rig_request *rig_next_request(struct rig *rig);

/* These three neither sleep nor abort the case. A refused request completes as GENERAL_ERR. */
struct rig_request *rig_post(struct rig *rig, struct ib_qp *qp, struct ib_send_wr *wr);
struct rig_request *rig_post_recv(struct rig *rig, struct ib_qp *qp, struct ib_sge sge);
struct rig_request *rig_post_rdma(struct rig *rig, enum ib_wr_opcode opcode, struct ib_sge sge,
				  u64 address, u32 rkey);

enum ib_wc_status rig_wait(struct kunit *test, struct rig_request *request);

#define RIG_EXPECT(test, request, status) \
	KUNIT_ASSERT_EQ(test, rig_wait(test, request), status)
#define RIG_SUCCEEDS(test, request) RIG_EXPECT(test, request, IB_WC_SUCCESS)

/* KUNIT_ASSERT_MEMEQ() would print both buffers whole. */
#define RIG_SAME(test, left, right, length) \
	KUNIT_ASSERT_EQ(test, memcmp(left, right, length), 0)
#define RIG_UNTOUCHED(test, bytes, length) \
	KUNIT_ASSERT_NULL(test, memchr_inv(bytes, RIG_GUARD, length))

#endif

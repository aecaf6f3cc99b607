// SPDX-License-Identifier: GPL-2.0
/*
 * Every advertised ODP capability works on pages that the device has never
 * seen, in explicit and implicit regions. The cases come from the device's own
 * bits, so a bit with no test fails.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 * ferrule-run: provider=ferrule
 */
#include <unistd.h>

#include "extended.h"

enum {
	UD_CAPS = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV,
	UC_CAPS = UD_CAPS | IBV_ODP_SUPPORT_WRITE,
	RC_CAPS = UC_CAPS | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC |
		  IBV_ODP_SUPPORT_FLUSH | IBV_ODP_SUPPORT_ATOMIC_WRITE,
	XRC_CAPS = RC_CAPS & ~IBV_ODP_SUPPORT_RECV,
};

static enum ibv_qp_type type;
static enum paging paging;

static struct device *device;
static struct pair pair;
static uint32_t length, header;

static void connect_with(struct ibv_srq *srq)
{
	struct qp_options options = extended_options(type);

	options.srq = srq;
	/* A fault is not a missing receive. */
	options.rnr_retry = 0;
	pair = pair_create(device, &options);
}

static struct buffer *cold(enum paging kind, size_t size, uint64_t seed)
{
	struct buffer *buffer = buffer_create(device, kind, PAGE - 8, size,
					      ACCESS_ALL | IBV_ACCESS_FLUSH_GLOBAL);

	if (seed)
		buffer_fill(buffer, seed);
	return buffer;
}

static void send_between(enum paging source, enum paging destination)
{
	struct buffer *from = cold(source, length, 1), *to = cold(destination, header + length, 0);

	post_recv(pair.b, 1, local_at(to, 0, header + length));
	CHECK_EQ(transfer(pair.a, IBV_WR_SEND, local_at(from, 0, length), NO_REMOTE),
		 IBV_WC_SUCCESS);
	CHECK_EQ(EXPECT_OK(pair.b->recv_cq, 1).byte_len, header + length);
	CHECK_PATTERN(to->data + header, length, 1);
	check_guards(to);
}

static void cold_send(void)
{
	send_between(paging, PINNED);
}

static void cold_receive(void)
{
	send_between(PINNED, paging);
}

static void cold_srq_receive(void)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 4, .max_sge = 1 } };

	/* An XRC target has one already. */
	if (type != IBV_QPT_XRC_SEND)
		connect_with(CHECK_PTR(ibv_create_srq(device->pd, &init)));
	send_between(PINNED, paging);
}

static void cold_write(void)
{
	struct buffer *from = cold(paging, length, 1), *to = cold(paging, length, 0);

	post_recv_list(pair.b, 1, NULL, 0);
	CHECK_EQ(transfer(pair.a, IBV_WR_RDMA_WRITE_WITH_IMM, local_at(from, 0, length),
			  remote_at(to, 0)), IBV_WC_SUCCESS);
	EXPECT_OK(pair.b->recv_cq, 1);
	check_buffer(to, 1);
}

static void cold_read(void)
{
	struct buffer *from = cold(paging, length, 1), *to = cold(paging, length, 0);

	move_bytes(pair, IBV_WR_RDMA_READ, to, 0, from, 0, length);
	check_buffer(to, 1);
}

/* Parking on either page must not repeat the operation. */
static void cold_atomic(void)
{
	for (int swaps = 0; swaps <= 1; swaps++) {
		struct buffer *result = cold(paging, 8, 0), *target = cold(paging, 8, 0);

		*(uint64_t *)target->data = 40;
		post_operation(pair.a, 1, (struct operation){
			.opcode = swaps ? IBV_WR_ATOMIC_CMP_AND_SWP : IBV_WR_ATOMIC_FETCH_AND_ADD,
			.local = local_at(result, 0, 8),
			.remote = remote_at(target, 0),
			.compare = 40,
			.value = swaps ? 42 : 2,
		});
		EXPECT_OK(pair.a->send_cq, 1);
		CHECK_EQ(*(uint64_t *)result->data, 40);
		CHECK_EQ(*(uint64_t *)target->data, 42);
	}
}

static void cold_atomic_write(void)
{
	struct buffer *target = cold(paging, 8, 0);

	post_operation(pair.a, 1, (struct operation){
		.opcode = IBV_WR_ATOMIC_WRITE,
		.remote = remote_at(target, 0),
		.value = 0x0102030405060708,
	});
	EXPECT_OK(pair.a->send_cq, 1);
	CHECK_EQ(*(uint64_t *)target->data, 0x0102030405060708);
}

static void cold_flush(void)
{
	struct buffer *target = cold(paging, length, 1);

	post_operation(pair.a, 1, (struct operation){
		.opcode = IBV_WR_FLUSH,
		.local.length = length,
		.remote = remote_at(target, 0),
	});
	EXPECT_OK(pair.a->send_cq, 1);
	check_buffer(target, 1);
}

static const struct capability {
	uint32_t bit;
	const char *name;
	void (*test)(void);
} capabilities[] = {
	{ IBV_ODP_SUPPORT_SEND, "SEND", cold_send },
	{ IBV_ODP_SUPPORT_RECV, "RECV", cold_receive },
	{ IBV_ODP_SUPPORT_WRITE, "WRITE", cold_write },
	{ IBV_ODP_SUPPORT_READ, "READ", cold_read },
	{ IBV_ODP_SUPPORT_ATOMIC, "ATOMIC", cold_atomic },
	{ IBV_ODP_SUPPORT_SRQ_RECV, "SRQ_RECV", cold_srq_receive },
	{ IBV_ODP_SUPPORT_FLUSH, "FLUSH", cold_flush },
	{ IBV_ODP_SUPPORT_ATOMIC_WRITE, "ATOMIC_WRITE", cold_atomic_write },
}, *capability;

static void run_capability(void)
{
	struct path_mark mark;
	uint64_t faults;

	device = device_open();
	length = type == IBV_QPT_UD ? PAGE - 1 : 9 * PAGE + 1;
	header = type == IBV_QPT_UD ? GRH_LENGTH : 0;
	connect_with(NULL);
	mark = path_mark(device);
	faults = counter(device, "page_faults");
	capability->test();
	check_path(device, mark);
	/* A flush moves no data, so it need not bring pages in. */
	if (capability->bit != IBV_ODP_SUPPORT_FLUSH)
		CHECK_NE(counter(device, "page_faults"), faults);
}

static struct ibv_device_attr_ex advertised;

static uint32_t caps_of(enum ibv_qp_type transport)
{
	if (transport == IBV_QPT_RC)
		return advertised.odp_caps.per_transport_caps.rc_odp_caps;
	if (transport == IBV_QPT_UC)
		return advertised.odp_caps.per_transport_caps.uc_odp_caps;
	if (transport == IBV_QPT_XRC_SEND)
		return advertised.xrc_odp_caps;
	return advertised.odp_caps.per_transport_caps.ud_odp_caps;
}

static void advertises_all_and_no_more(void)
{
	CHECK_EQ(advertised.odp_caps.general_caps, IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT);
	CHECK_EQ(caps_of(IBV_QPT_RC), RC_CAPS);
	CHECK_EQ(caps_of(IBV_QPT_UC), UC_CAPS);
	CHECK_EQ(caps_of(IBV_QPT_UD), UD_CAPS);
	CHECK_EQ(caps_of(IBV_QPT_XRC_SEND), own_provider() ? XRC_CAPS : 0);
}

int main(void)
{
	static const enum ibv_qp_type types[] = {
		IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND,
	};

	device = device_open();
	advertised = device->attr;
	device_close(device);

	ktap_run(advertises_all_and_no_more, "every operation is advertised, and nothing else");
	for (size_t t = 0; t < ARRAY_SIZE(types); t++) {
		type = types[t];
		for (size_t i = 0; i < ARRAY_SIZE(capabilities); i++) {
			capability = &capabilities[i];
			if (!(caps_of(type) & capability->bit))
				continue;
			for (paging = ODP; paging <= IMPLICIT; paging++)
				ktap_run(run_capability, "%s %s, %s", qp_type_name(type),
					 capability->name, paging_names[paging]);
		}
	}
	return ktap_done();
}

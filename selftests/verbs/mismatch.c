// SPDX-License-Identifier: GPL-2.0
/*
 * Each way to connect two queue pairs wrongly, and each refused modify_qp, has
 * a message of its own.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include <arpa/inet.h>
#include <string.h>

#include "debugfs.h"

#define SECOND_ADDRESS "192.0.2.77"

enum { NOBODY = 0xabcdef, PER_SECOND = 16 };

static struct device *device;
static struct endpoint *a, *b;
static struct qp_address to_a, to_b;
static struct buffer *buffer;

static void set_up(enum ibv_qp_type type_a, enum ibv_qp_type type_b)
{
	struct qp_options options = qp_defaults(type_a);

	/* Stay well below the log's rate. */
	sleep_ms(300);
	device = device_open();
	options.timeout = 12;
	options.retry_cnt = 2;
	options.psn = 0x500;
	a = endpoint_create(device, &options);
	options.type = type_b;
	b = endpoint_create(device, &options);
	to_a = endpoint_address(a);
	to_b = endpoint_address(b);
	buffer = buffer_new(device, PINNED, PAGE);
}

static void send_one(void)
{
	post_send(a, 1, IBV_WR_SEND, local_at(buffer, 0, 8), NO_REMOTE);
}

static void connect_and_send(void)
{
	endpoint_connect(a, to_b);
	endpoint_connect(b, to_a);
	post_recv(b, 2, local_at(buffer, 64, 64));
	send_one();
}

static void sender_says(const char *words)
{
	wait_for_error(device, a->qp->qp_num, "cannot reach queue pair %u: %s", to_b.qpn, words);
}

static void destination_says(const char *words)
{
	wait_for_error(device, to_b.qpn, "did not take a packet from 192.0.2.1: %s", words);
}

/* Without packets, only the sender is there to notice. */
static void both_say(const char *words)
{
	sender_says(words);
	if (!local_copy(device))
		destination_says(words);
	EXPECT_WC(a->send_cq, 1, IBV_WC_RETRY_EXC_ERR);
}

static void wrong_number(void)
{
	set_up(IBV_QPT_RC, IBV_QPT_RC);
	to_b.qpn = NOBODY;
	connect_and_send();
	both_say("no queue pair has that number");
	/* The retries add to the count of that line. */
	check_has(read_text(LINK_FILE("errors"), device->name), "has that number (3 times)");
}

static void wrong_number_at_the_peer(void)
{
	set_up(IBV_QPT_RC, IBV_QPT_RC);
	to_a.qpn = 70000;
	connect_and_send();
	sender_says("the destination's dest_qp_num is 70000");
}

static void wrong_type(void)
{
	set_up(IBV_QPT_RC, IBV_QPT_UC);
	connect_and_send();
	both_say("the destination is of type UC, not RC");
}

static void wrong_state(void)
{
	set_up(IBV_QPT_RC, IBV_QPT_RC);
	endpoint_connect(a, to_b);
	endpoint_move(b, IBV_QPS_INIT);
	send_one();
	both_say("the destination is in state INIT");
}

static void psn_ahead(void)
{
	set_up(IBV_QPT_RC, IBV_QPT_RC);
	to_a.psn = 0x100;
	connect_and_send();
	both_say("the destination expects PSN 0x000100, not 0x000500");
}

static void psn_behind(void)
{
	set_up(IBV_QPT_RC, IBV_QPT_RC);
	to_a.psn = 0x900;
	a->options.timeout = 0;
	connect_and_send();
	/* With no timeout, a sender on the wire learns it from the answer alone. */
	sender_says("the destination expects PSN 0x000900, not 0x000500");
	if (!local_copy(device))
		destination_says("the destination expects PSN 0x000900, not 0x000500");
}

static union ibv_gid second_gid(void)
{
	union ibv_gid gid, found;
	int index = 0;

	CHECK_EQ(inet_pton(AF_INET6, "::ffff:" SECOND_ADDRESS, &gid), 1);
	WAIT_FOR(!ibv_query_gid(device->context, PORT, index++ % 8, &found) &&
		 !memcmp(&found, &gid, sizeof(gid)));
	return gid;
}

static void wrong_gid(void)
{
	set_up(IBV_QPT_RC, IBV_QPT_RC);
	to_b.gid = second_gid();
	connect_and_send();
	both_say("the destination's GID is 192.0.2.1, but the sender's dgid is " SECOND_ADDRESS);
}

static void wrong_gid_at_the_peer(void)
{
	set_up(IBV_QPT_RC, IBV_QPT_RC);
	to_a.gid = second_gid();
	connect_and_send();
	both_say("the destination's dgid is " SECOND_ADDRESS ", but the sender's GID is 192.0.2.1");
}

static void stray_datagrams(void)
{
	set_up(IBV_QPT_UD, IBV_QPT_UD);
	endpoint_connect(a, to_b);
	send_one();
	destination_says("the destination is in state RESET");
	endpoint_destroy(b);
	send_one();
	(local_copy(device) ? sender_says : destination_says)("no queue pair has that number");
}

static void right_connection(void)
{
	char *before;

	set_up(IBV_QPT_RC, IBV_QPT_RC);
	a->options.timeout = 0;
	before = read_text(LINK_FILE("errors"), device->name);
	connect_and_send();
	EXPECT_OK(a->send_cq, 1);
	CHECK(!strcmp(read_text(LINK_FILE("errors"), device->name), before));
}

static void flood_is_limited(void)
{
	enum { STRAYS = 300 };
	uint64_t start = now_ms(), dropped;
	int lines;

	set_up(IBV_QPT_UD, IBV_QPT_UD);
	endpoint_connect(a, to_b);
	dropped = counter(device, "dropped_pkts");
	for (int stray = 0; stray < STRAYS; stray++) {
		a->peer.qpn = 9990000 + stray;
		CHECK_EQ(transfer(a, IBV_WR_SEND, local_at(buffer, 0, 8), NO_REMOTE), 0);
	}
	WAIT_FOR(counter(device, "dropped_pkts") - dropped >= STRAYS);
	lines = count_of(read_text(LINK_FILE("errors"), device->name), " 9990");
	CHECK_GE(lines, 1);
	CHECK_LE(lines, PER_SECOND * ((now_ms() - start) / 1000 + 2));
}

static void check_refusal(struct ibv_qp_attr *attr, int mask, int error, const char *words)
{
	CHECK_EQ(ibv_modify_qp(a->qp, attr, mask), error);
	wait_for_error(device, a->qp->qp_num, "modify_qp from %s\n", words);
}

static void refused_masks(void)
{
	struct ibv_qp_attr attr;
	int mask;

	set_up(IBV_QPT_RC, IBV_QPT_RC);
	a->peer = to_b;
	mask = endpoint_step(a, IBV_QPS_RTS, &attr);
	check_refusal(&attr, mask, EINVAL, "RESET to RTS refused: there is no such transition");
	mask = endpoint_step(a, IBV_QPS_INIT, &attr);
	check_refusal(&attr, mask | IBV_QP_QKEY, EINVAL,
		      "RESET to INIT refused: this transition does not allow IBV_QP_QKEY");
	endpoint_move(a, IBV_QPS_INIT);
	mask = endpoint_step(a, IBV_QPS_RTR, &attr);
	check_refusal(&attr, (mask & ~(IBV_QP_RQ_PSN | IBV_QP_MIN_RNR_TIMER)) | IBV_QP_SQ_PSN,
		      EINVAL,
		      "INIT to RTR refused: the mask lacks IBV_QP_RQ_PSN | IBV_QP_MIN_RNR_TIMER, and this transition does not allow IBV_QP_SQ_PSN");
}

/* The driver has a table of these beside the core's, only to explain with. */
static void each_required_attribute_is_named(void)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
	struct ibv_qp_attr attr;

	for (size_t type = 0; type < ARRAY_SIZE(types); type++) {
		set_up(types[type], types[type]);
		a->peer = to_b;
		for (int to = IBV_QPS_INIT; to <= IBV_QPS_RTS; to++) {
			int mask = endpoint_step(a, to, &attr);

			for (int bit = 2; bit <= mask; bit <<= 1) {
				char *line;

				if (!(mask & bit))
					continue;
				CHECK_EQ(ibv_modify_qp(a->qp, &attr, mask & ~bit), EINVAL);
				line = strrchr(read_text(LINK_FILE("errors"), device->name), '[');
				check_has(line, "the mask lacks");
				CHECK_EQ(count_of(line, "IBV_QP_"), 1);
			}
			endpoint_move(a, to);
		}
	}
}

static void refused_values(void)
{
	struct ibv_qp_attr attr;
	int mask;

	set_up(IBV_QPT_RC, IBV_QPT_RC);
	a->peer = to_b;
	mask = endpoint_step(a, IBV_QPS_INIT, &attr);
	attr.pkey_index = 3;
	check_refusal(&attr, mask, EINVAL, "RESET to INIT refused: pkey_index is 3, and must be 0");
	endpoint_move(a, IBV_QPS_INIT);
	mask = endpoint_step(a, IBV_QPS_RTR, &attr);
	attr.max_dest_rd_atomic = 200;
	check_refusal(&attr, mask, EINVAL,
		      "INIT to RTR refused: max_dest_rd_atomic is 200, and must be from 0 to 128");
	attr.path_mtu = 0;
	check_refusal(&attr, mask, EINVAL,
		      "INIT to RTR refused: path_mtu is 0, and must be from 1 to 5");
	endpoint_move(a, IBV_QPS_RTR);
	mask = endpoint_step(a, IBV_QPS_RTS, &attr);
	attr.retry_cnt = 8;
	check_refusal(&attr, mask, EINVAL,
		      "RTR to RTS refused: retry_cnt is 8, and must be from 0 to 7");
	attr.cur_qp_state = IBV_QPS_SQD;
	check_refusal(&attr, mask | IBV_QP_CUR_STATE, EINVAL,
		      "RTR to RTS refused: cur_qp_state is not the queue pair's state");
}

static void refused_while_draining(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .timeout = 14 };

	set_up(IBV_QPT_RC, IBV_QPT_RC);
	a->options.timeout = 0;
	endpoint_connect(a, to_b);
	send_one();
	endpoint_move(a, IBV_QPS_SQD);
	check_refusal(&attr, IBV_QP_STATE | IBV_QP_TIMEOUT, EBUSY,
		      "SQD to SQD refused: the send queue has not drained yet");
}

int main(void)
{
	ktap_run(refused_masks, "modify_qp: a bad transition or mask");
	ktap_run(each_required_attribute_is_named, "modify_qp: each missing attribute");
	ktap_run(refused_values, "modify_qp: a value out of range");
	ktap_run(refused_while_draining, "modify_qp: a change while draining");
	ktap_run(right_connection, "a right connection leaves no line");
	ktap_run(wrong_number, "a wrong QP number");
	ktap_run(wrong_number_at_the_peer, "a wrong QP number at the peer");
	ktap_run(wrong_type, "a peer of another type");
	ktap_run(wrong_state, "a peer that is not ready");
	ktap_run(psn_ahead, "a PSN that is ahead");
	ktap_run(psn_behind, "a PSN that is behind");
	shell("ip address add " SECOND_ADDRESS "/24 dev %s", link_interface());
	ktap_run(wrong_gid, "a wrong GID");
	ktap_run(wrong_gid_at_the_peer, "a wrong GID at the peer");
	shell("ip address del " SECOND_ADDRESS "/24 dev %s", link_interface());
	ktap_run(stray_datagrams, "datagrams for a QP that is not ready, or gone");
	ktap_run(flood_is_limited, "a flood of strays gets few lines");
	return ktap_done();
}

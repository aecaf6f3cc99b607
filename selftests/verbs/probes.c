// SPDX-License-Identifier: GPL-2.0
/*
 * `rdma statistic qp` counts for single queue pairs, and tracepoints follow
 * each request from its post to its completion.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "debugfs.h"

#define TRACING "/sys/kernel/tracing/"

static struct device *device;
static struct buffer *buffer;

static void set_up(void)
{
	device = device_open();
	buffer = buffer_new(device, PINNED, PAGE);
}

static void send_some(struct pair pair, int count)
{
	while (count--)
		move_bytes(pair, IBV_WR_SEND, buffer, 1024, buffer, 0, 100);
}

static char *set_of(const struct endpoint *endpoint)
{
	return output_of("rdma statistic qp show link %s/1 lqpn %u", device->name,
			 endpoint->qp->qp_num);
}

static long long value(const char *set, const char *name)
{
	char words[40];

	snprintf(words, sizeof(words), " %s ", name);
	check_has(set, "%s", words);
	return atoll(strstr(set, words) + strlen(words));
}

static long long standard_counter(const char *name)
{
	return read_number("/sys/class/infiniband/%s/ports/1/counters/%s", device->name, name);
}

static void manual_binding(void)
{
	long long sends, packets, port_packets;
	struct pair pair, other;
	char *sender, *receiver;
	int wire;

	set_up();
	wire = !local_copy(device);
	pair = pair_new(device, IBV_QPT_RC);
	other = pair_new(device, IBV_QPT_RC);
	send_some(pair, 2);
	shell("rdma statistic qp bind link %s/1 lqpn %u", device->name, pair.a->qp->qp_num);
	shell("rdma statistic qp bind link %s/1 lqpn %u", device->name, pair.b->qp->qp_num);
	sends = counter(device, "rdma_sends");
	packets = counter(device, "rcvd_pkts");
	port_packets = standard_counter("port_xmit_packets");
	send_some(pair, 3);
	send_some(other, 4);

	sender = set_of(pair.a);
	receiver = set_of(pair.b);
	CHECK_EQ(value(sender, "rdma_sends"), 3);
	CHECK_EQ(value(sender, "rdma_recvs"), 0);
	CHECK_EQ(value(receiver, "rdma_recvs"), 3);
	CHECK_EQ(value(sender, "local_bytes"), wire ? 0 : 300);
	CHECK_EQ(value(sender, "sent_pkts"), 3 * wire);
	CHECK_EQ(value(receiver, "rcvd_bytes"), value(sender, "sent_bytes"));
	/* The port has each event once, whoever counted it. */
	CHECK_EQ(counter(device, "rdma_sends") - sends, 7);
	CHECK_EQ(counter(device, "rcvd_pkts") - packets, 14 * wire);
	CHECK_EQ(standard_counter("port_xmit_packets") - port_packets, 14 * wire);

	shell("rdma statistic qp bind link %s/1 lqpn %u cntn %lld", device->name,
	      other.a->qp->qp_num, value(sender, "cntn"));
	shell("rdma statistic qp unbind link %s/1 cntn %lld lqpn %u", device->name,
	      value(sender, "cntn"), pair.a->qp->qp_num);
	send_some(pair, 1);
	send_some(other, 2);
	CHECK_EQ(value(set_of(other.a), "rdma_sends"), 5);
	pair_destroy(pair);
	pair_destroy(other);
	CHECK(!strstr(output_of("rdma statistic qp show link %s/1", device->name), "cntn"));
	CHECK_EQ(counter(device, "rdma_sends") - sends, 10);
}

static void automatic_binding(void)
{
	struct pair reliable, unreliable;
	char *sets;

	set_up();
	reliable = pair_new(device, IBV_QPT_RC);
	unreliable = pair_new(device, IBV_QPT_UC);
	send_some(reliable, 3);
	send_some(unreliable, 2);
	sets = output_of("rdma statistic qp show link %s/1", device->name);
	check_has(sets, "qp-type RC");
	check_has(sets, "qp-type UC");
	CHECK_EQ(value(strstr(sets, "qp-type RC"), "rdma_recvs"), 3);
	CHECK_EQ(value(strstr(sets, "qp-type UC"), "rdma_sends"), 2);
	pair_destroy(reliable);
	pair_destroy(unreliable);
}

static void binding_by_process(void)
{
	struct pair reliable, unreliable;
	char *sets;

	set_up();
	reliable = pair_new(device, IBV_QPT_RC);
	unreliable = pair_new(device, IBV_QPT_UC);
	send_some(reliable, 3);
	send_some(unreliable, 2);
	sets = output_of("rdma statistic qp show link %s/1", device->name);
	CHECK_EQ(count_of(sets, "cntn"), 1);
	CHECK_EQ(value(sets, "rdma_recvs"), 5);
	pair_destroy(reliable);
	pair_destroy(unreliable);
}

static void requests_are_traced(void)
{
	struct pair pair;
	uint32_t a, b;
	char *trace;

	set_up();
	pair = pair_new(device, IBV_QPT_RC);
	a = pair.a->qp->qp_num;
	b = pair.b->qp->qp_num;
	post_send(pair.a, 0x11, IBV_WR_SEND, local_at(buffer, 0, 100), NO_REMOTE);
	/* The SEND has no receive, so the requester does not get to this. */
	post_send(pair.a, 0x12, IBV_WR_RDMA_READ, local_at(buffer, 0, 8),
		  remote_at(buffer, 3 * PAGE));
	trace = read_text(TRACING "trace");
	check_has(trace, "post_send: %s qp=%u wr_id=0x11 opcode=SEND length=100 signaled=1 fence=0",
		  device->name, a);
	check_has(trace, "opcode=RDMA_READ length=8 signaled=1 fence=0 remote_addr=%p rkey=%#x",
		  buffer->data + 3 * PAGE, buffer->mr->rkey);
	CHECK_EQ(count_of(trace, "work_completion"), 0);

	post_recv(pair.b, 0x21, local_at(buffer, 1024, 512));
	EXPECT_OK(pair.a->send_cq, 0x11);
	EXPECT_WC(pair.a->send_cq, 0x12, IBV_WC_REM_ACCESS_ERR);
	trace = read_text(TRACING "trace");
	CHECK_EQ(count_of(trace, "post_send"), 2);
	check_has(trace, "take_recv: %s qp=%u wr_id=0x21 length=512", device->name, b);
	check_has(trace, "qp=%u wr_id=0x21 opcode=RECV length=100 status=0 (success)", b);
	check_has(trace, "qp=%u wr_id=0x11 opcode=SEND length=100 status=0 (success)", a);
	check_has(trace, "wr_id=0x12 opcode=RDMA_READ length=8 status=10 (remote access error)");

	pair_reconnect(pair);
	send_some(pair, 3);
	CHECK_EQ(count_of(read_text(TRACING "trace"), "post_send"), 5);
}

/* The connection manager's requests on QP1 have pointers for their wr_id. */
static void kernel_pointers_are_not_traced(void)
{
	char *trace;

	shell("! rping -c -a 192.0.2.1 -p 7999 -C 1 >/dev/null 2>&1");
	trace = read_text(TRACING "trace");
	check_has(trace, "post_send: %s qp=1 wr_id=0x0 opcode=SEND length=256", device_name());
	CHECK_EQ(count_of(trace, " qp=1 wr_id=0x0 "), count_of(trace, " qp=1 "));
}

int main(void)
{
	ktap_run(manual_binding, "counters: bound by hand, shared and unbound");
	shell("rdma statistic qp set link %s/1 auto type on", device_name());
	ktap_run(automatic_binding, "counters: bound by type");
	shell("rdma statistic qp set link %s/1 auto pid on", device_name());
	ktap_run(binding_by_process, "counters: bound by process");
	shell("rdma statistic qp set link %s/1 auto off", device_name());

	shell(": >" TRACING "trace");
	write_text("1", TRACING "events/ferrule/enable");
	ktap_run(requests_are_traced, "tracepoints: each post once, at once, and its completion");
	ktap_run(kernel_pointers_are_not_traced, "tracepoints: no pointer of a kernel user");
	write_text("0", TRACING "events/ferrule/enable");
	shell(": >" TRACING "trace");
	return ktap_done();
}

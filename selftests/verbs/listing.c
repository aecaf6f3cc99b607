// SPDX-License-Identifier: GPL-2.0
/*
 * The listing of queue pairs says what each of them waits for.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "debugfs.h"

static struct device *device;
static struct pair pair;
static struct buffer *mine, *theirs;

static void set_up(enum paging paging, size_t size)
{
	device = device_open();
	pair = pair_new(device, IBV_QPT_RC);
	mine = buffer_new(device, paging, size);
	theirs = buffer_new(device, paging, size);
}

/* The peer takes nothing, and the requester never gives up. */
static void set_up_unheard(size_t size)
{
	set_up(PINNED, size);
	pair.a->options.timeout = 0;
	pair.a->options.rd_atomic = 2;
	pair_reconnect(pair);
	endpoint_move(pair.b, IBV_QPS_RESET);
}

static void post(uint64_t id, enum ibv_wr_opcode opcode, uint32_t length)
{
	post_send(pair.a, id, opcode, local_at(mine, 0, length), remote_at(theirs, 0));
}

static void sends_wait_for_a_receive(void)
{
	char *entry;

	set_up(PINNED, PAGE);
	for (int id = 1; id <= 5; id++)
		post(id, IBV_WR_SEND, 64);
	wait_for_entry(pair.a, "waits=receive");
	/* It says so between the retries too. */
	for (int look = 0; look < 50; look++)
		check_has(listed(device, pair.a->qp->qp_num), "sends=5 receives=0 waits=receive");
	entry = listed(device, pair.a->qp->qp_num);
	check_has(entry, "type=RC state=RTS gid=192.0.2.1 peer=192.0.2.1 peer_qp=%u path=%s",
		  pair.b->qp->qp_num, local_copy(device) ? "local" : "wire");
	check_has(entry, "pid=%d", getpid());
	check_has(entry, "waits for the peer to post a receive");
	CHECK(!strstr(entry, "cannot reach"));
	for (int id = 1; id <= 5; id++)
		check_has(entry, "send %#x: SEND of 64 bytes at %p\n", id, mine->data);
	check_has(output_of("setpriv --reuid=65534 rdma -dd resource show qp link %s/1 lqpn %u",
			    device->name, pair.a->qp->qp_num),
		  "drv_sends 5 drv_receives 0 drv_waits receive");

	for (int id = 1; id <= 7; id++)
		post_recv(pair.b, id, local_at(theirs, 0, 64));
	for (int id = 1; id <= 5; id++)
		EXPECT_OK(pair.a->send_cq, id);
	wait_for_entry(pair.a, "sends=0 receives=0 waits=nothing");
	wait_for_entry(pair.b, "sends=0 receives=2 waits=nothing");
}

static void write_waits_for_an_ack(void)
{
	char *entry;

	set_up_unheard(PAGE);
	for (int id = 1; id <= 11; id++)
		post(id, IBV_WR_RDMA_WRITE, 8);
	entry = wait_for_entry(pair.a, "sends=11 receives=0 waits=ack");
	check_has(entry, "an answer to PSN 0xfffff0, with 0 of 7 retries spent");
	check_has(entry, "cannot reach its peer: the destination is in state RESET");
	check_has(entry, "remote %p with key 0x%08x", theirs->data, theirs->mr->rkey);
	CHECK_EQ(count_of(entry, "RDMA_WRITE"), 8);
	check_has(entry, "and 3 more");
}

static void write_waits_for_pages(void)
{
	struct stall source, target;

	set_up(ODP, PAGE);
	source = stall_begin(mine->data, PAGE);
	target = stall_begin(theirs->data, PAGE);
	post(1, IBV_WR_RDMA_WRITE, 8);
	/* The local path asks for both pages before it copies, in an order of its own. */
	wait_for_entry(pair.a, "page ");
	stall_release(&source, 1);
	check_has(wait_for_entry(pair.a, "waits=peer_page "), "page at %p with key 0x%08x",
		  theirs->data, theirs->mr->rkey);
	if (!local_copy(device))
		wait_for_entry(pair.b, "waits=responder_page ");
	stall_release(&target, 0);
	EXPECT_OK(pair.a->send_cq, 1);

	source = stall_begin(mine->data, PAGE);
	post(2, IBV_WR_RDMA_WRITE, 8);
	check_has(wait_for_entry(pair.a, "waits=page "), "its own page at %p", mine->data);
	stall_release(&source, 1);
	EXPECT_OK(pair.a->send_cq, 2);
}

static void send_waits_for_rts(void)
{
	set_up(PINNED, PAGE);
	endpoint_move(pair.a, IBV_QPS_SQD);
	wait_for_entry(pair.a, "waits=nothing");
	post(1, IBV_WR_RDMA_WRITE, 8);
	wait_for_entry(pair.a, "waits=rts ");
}

static void send_waits_for_the_checker(void)
{
	set_up(PINNED, PAGE);
	post(1, IBV_WR_RDMA_WRITE, 8);
	wait_for_entry(pair.a, "sends=1 receives=0 waits=check ");
}

/* A doorbell on another CPU would leave the second request to an answer that never comes. */
static void post_behind_a_read(enum ibv_wr_opcode opcode, unsigned int flags)
{
	struct ibv_send_wr request;
	struct ibv_sge local;

	run_on_cpu(0);
	set_up_unheard(PAGE);
	post(1, IBV_WR_RDMA_READ, 8);
	local = local_at(mine, 64, 8);
	request = make_request(pair.a, opcode, &local, remote_at(theirs, 64));
	request.send_flags |= flags;
	request.invalidate_rkey = mine->mr->lkey;
	post_request(pair.a, &request);
}

static void write_waits_for_a_fence(void)
{
	post_behind_a_read(IBV_WR_RDMA_WRITE, IBV_SEND_FENCE);
	check_has(wait_for_entry(pair.a, "waits=ack,fence "), ", fenced\n");
}

static void invalidation_waits_for_users(void)
{
	post_behind_a_read(IBV_WR_LOCAL_INV, 0);
	wait_for_entry(pair.a, "waits=ack,key_users ");
}

static void read_waits_for_credit(void)
{
	post_behind_a_read(IBV_WR_RDMA_READ, 0);
	wait_for_entry(pair.a, "waits=ack ");
	post(3, IBV_WR_RDMA_READ, 8);
	check_has(wait_for_entry(pair.a, "waits=ack,read_credit "), "max_rd_atomic is 2");
}

static void write_waits_for_the_window(void)
{
	run_on_cpu(0);
	set_up_unheard(2 * MIB);
	post(1, IBV_WR_RDMA_WRITE, 2 * MIB);
	wait_for_entry(pair.a, "waits=ack,window ");
}

static void responder_waits_for_a_packet(void)
{
	set_up_unheard(PAGE);
	pair.b->peer.psn = 0xffffe0;
	endpoint_connect(pair.b, pair.b->peer);
	post(1, IBV_WR_RDMA_WRITE, 8);
	check_has(wait_for_entry(pair.b, "waits=packet "), "send PSN 0xffffe0 again");
}

static void shared_receives_are_counted(void)
{
	struct ibv_srq_init_attr size = { .attr = { .max_wr = 8, .max_sge = 1 } };
	struct qp_options options = qp_defaults(IBV_QPT_RC);

	set_up(PINNED, PAGE);
	options.srq = CHECK_PTR(ibv_create_srq(device->pd, &size));
	pair = pair_create(device, &options);
	post_recv(pair.a, 1, local_at(mine, 0, 8));
	wait_for_entry(pair.b, " srq_receives=1 ");
}

static void names_stay_text(void)
{
	CHECK_SYS(prctl(PR_SET_NAME, "a\"\nqp=9 b"));
	set_up(PINNED, PAGE);
	wait_for_entry(pair.a, "process=\"a\\\"\\nqp=9 b\"\n");
	check_has(CHECK_PTR(listed(device, 1)), "qp=1 type=GSI state=RTS sends=0");
	CHECK(!strstr(listed(device, 1), "pid="));
}

int main(void)
{
	ktap_run(sends_wait_for_a_receive, "five SENDs wait for ever for a receive");
	ktap_run(write_waits_for_an_ack, "WRITEs wait for an ACK from a peer in RESET");
	ktap_run(write_waits_for_pages, "a WRITE waits for its page or its peer's");
	ktap_run(send_waits_for_rts, "a request waits in SQD");
	ktap_run(shared_receives_are_counted, "a shared queue's receives are counted");
	ktap_run(names_stay_text, "a process's name stays text, and QP1 has none");
	/* The local path has one request in progress at a time, and no packets. */
	if (!read_number(LOCAL_COPY_PARAMETER)) {
		ktap_run(write_waits_for_a_fence, "a WRITE waits at a fence");
		ktap_run(invalidation_waits_for_users, "a LOCAL_INV waits for the key's users");
		ktap_run(read_waits_for_credit, "a READ waits for credit");
		ktap_run(write_waits_for_the_window, "a long WRITE waits for the window");
		ktap_run(responder_waits_for_a_packet, "a responder waits for a missing packet");
	}
	set_setting("check", "1");
	set_setting("check_delay", "100000");
	ktap_run(send_waits_for_the_checker, "a request waits for the checking mode");
	set_setting("check_delay", "500");
	set_setting("check", "0");
	return ktap_done();
}

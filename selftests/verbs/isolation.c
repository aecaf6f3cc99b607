// SPDX-License-Identifier: GPL-2.0
/*
 * What an unprivileged process cannot do: use keys that are not its own, see
 * stale kernel memory, or take memory beyond its limits.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rings.h"

#define CGROUPS "/sys/fs/cgroup"
#define CGROUP CGROUPS "/isolation"

enum { NOBODY = 65534, SIZE = 2 * PAGE, KERNEL_REG_MR = 0x20 };

/* Root's region, registered by main() through another open file. */
static struct buffer victim;

static struct device *device;
static struct pair pair;
static struct buffer *mine;

static void set_up(enum ibv_qp_type type)
{
	CHECK_SYS(setgroups(0, NULL));
	CHECK_SYS(setgid(NOBODY));
	/* The saved id gives no privilege, and lets a case come back to read debugfs. */
	CHECK_SYS(setresuid(NOBODY, NOBODY, 0));
	device = device_open();
	pair = pair_new(device, type);
	mine = buffer_new(device, PINNED, SIZE);
}

static void expect_status(enum ibv_wr_opcode opcode, struct ibv_sge local, struct ibv_sge remote,
			  enum ibv_wc_status status)
{
	ktap_context("%s with keys %#x and %#x", opcode_name(opcode), local.lkey, remote.lkey);
	CHECK_EQ(transfer(pair.a, opcode, local, remote), status);
	pair_reconnect(pair);
	check_buffer(mine, 0);
	CHECK_PATTERN(victim.data, SIZE, 1);
}

/* In every role that a key can have. */
static void expect_useless(uint32_t key, uint64_t address)
{
	struct ibv_sge foreign = { address, 8, key };

	expect_status(IBV_WR_RDMA_WRITE, foreign, remote_at(mine, 0), IBV_WC_LOC_PROT_ERR);
	expect_status(IBV_WR_RDMA_READ, foreign, remote_at(mine, 0), IBV_WC_LOC_PROT_ERR);
	expect_status(IBV_WR_RDMA_READ, local_at(mine, 0, 8), foreign, IBV_WC_REM_ACCESS_ERR);
	expect_status(IBV_WR_RDMA_WRITE, local_at(mine, 0, 8), foreign, IBV_WC_REM_ACCESS_ERR);
	post_recv(pair.b, 0, foreign);
	expect_status(IBV_WR_SEND, local_at(mine, 0, 8), NO_REMOTE, IBV_WC_REM_OP_ERR);
}

static void keys_of_another_process(void)
{
	struct ibv_send_wr request = {
		.opcode = IBV_WR_LOCAL_INV,
		.send_flags = IBV_SEND_SIGNALED,
		.invalidate_rkey = victim.mr->rkey,
	};
	struct ibv_wc wc;

	set_up(IBV_QPT_RC);
	expect_useless(victim.mr->lkey, (uintptr_t)victim.data);
	post_request(pair.a, &request);
	CHECK(poll_within(pair.a->send_cq, patience_ms(), &wc));
	CHECK_NE(wc.status, IBV_WC_SUCCESS);
}

/* The physical address of the victim's page: what a DMA key would reach. */
static uint64_t victim_dma_address(void)
{
	FILE *pagemap = CHECK_PTR(fopen("/proc/self/pagemap", "r"));
	uint64_t entry;

	CHECK_PATTERN(victim.data, SIZE, 1);
	CHECK_SYS(fseek(pagemap, (uintptr_t)victim.data / PAGE * sizeof(entry), SEEK_SET));
	CHECK_EQ(fread(&entry, sizeof(entry), 1, pagemap), 1);
	entry &= (1ULL << 55) - 1;
	CHECK_NE(entry, 0);
	return entry * PAGE;
}

static void dma_keys(void)
{
	char *keys = read_text("/sys/kernel/debug/ferrule/%s/keys", device_name());
	uint64_t address = victim_dma_address();
	int found = 0;

	set_up(IBV_QPT_RC);
	for (char *line = strtok(keys, "\n"); line; line = strtok(NULL, "\n")) {
		if (!strstr(line, "kind=dma "))
			continue;
		expect_useless(strtoul(line + strlen("key="), NULL, 16), address);
		found++;
	}
	CHECK_GE(found, 1);
	/* Other adapters reserve these for the same purpose. */
	expect_useless(0, address);
	expect_useless(0x100, address);
	expect_useless(~0u, address);

	/* Their domain alone would refuse them too, so see which rule did. */
	CHECK_SYS(seteuid(0));
	CHECK(strstr(read_text("/sys/kernel/debug/ferrule/%s/errors", device_name()),
		     "for kernel clients only"));
}

static void released_key(void)
{
	struct ibv_mr *mr;
	uint32_t key;

	set_up(IBV_QPT_RC);
	mr = register_memory(device, PINNED, victim.data, SIZE, ACCESS_ALL);
	key = mr->lkey;
	CHECK_OK(ibv_dereg_mr(mr));
	expect_useless(key, (uintptr_t)victim.data);
	/* The same pages, and from the cache the same slot. */
	register_memory(device, PINNED, victim.data, SIZE, ACCESS_ALL);
	expect_useless(key, (uintptr_t)victim.data);
}

static struct rxe_send_wqe *blank_entry(const struct ring *ring, uint32_t opcode)
{
	struct rxe_send_wqe *entry = memset(ring_next(ring), 0, ring->entry_size);

	entry->wr.opcode = opcode;
	entry->wr.send_flags = IBV_SEND_SIGNALED;
	return entry;
}

static void expect_entry_refused(const struct ring *ring)
{
	struct ibv_wc wc;

	post_recv(pair.b, 1, local_at(mine, 0, SIZE));
	ring_publish(ring);
	CHECK_OK(ring_doorbell(pair.a));
	CHECK(poll_within(pair.a->send_cq, patience_ms(), &wc));
	CHECK(wc.status == IBV_WC_LOC_QP_OP_ERR || wc.status == IBV_WC_LOC_LEN_ERR);
	EXPECT_IDLE(pair.b->recv_cq);
	check_buffer(mine, 0);
	pair_reconnect(pair);
}

static void requests_beyond_their_entry(void)
{
	struct rxe_send_wqe *entry;
	struct ring ring;

	set_up(IBV_QPT_RC);
	ring = rings_of(pair.a).send;
	entry = blank_entry(&ring, IBV_WR_SEND);
	entry->wr.send_flags |= IBV_SEND_INLINE;
	entry->dma.length = ring.entry_size - sizeof(*entry) + 1;
	expect_entry_refused(&ring);

	entry = blank_entry(&ring, IBV_WR_SEND);
	entry->dma.num_sge = (ring.entry_size - sizeof(*entry)) / sizeof(struct rxe_sge) + 1;
	expect_entry_refused(&ring);
}

static void kernel_only_requests(void)
{
	struct rxe_send_wqe *entry;
	struct ring ring;

	set_up(IBV_QPT_RC);
	ring = rings_of(pair.a).send;
	blank_entry(&ring, KERNEL_REG_MR);
	expect_entry_refused(&ring);

	/* Handle 0 would have the driver take the addresses from the entry. */
	pair = pair_new(device, IBV_QPT_UD);
	ring = rings_of(pair.a).send;
	entry = blank_entry(&ring, IBV_WR_SEND);
	entry->wr.wr.ud.remote_qpn = pair.b->qp->qp_num;
	entry->wr.wr.ud.remote_qkey = QKEY;
	memcpy(&entry->wr.wr.ud.av.grh.dgid, &device->gid, sizeof(device->gid));
	expect_entry_refused(&ring);
}

static void check_fresh_then_dirty(struct ring ring)
{
	size_t geometry = offsetof(struct rxe_queue_buf, pad_1);

	CHECK_PATTERN((uint8_t *)ring.shared + geometry, ring.map_length - geometry, 0);
	memset(ring.shared->data, 0xa5, ring.map_length - sizeof(*ring.shared));
}

static void new_rings_are_blank(void)
{
	set_up(IBV_QPT_RC);
	for (int round = 0; round < 4; round++) {
		struct rings rings = rings_of(pair.a);

		check_fresh_then_dirty(rings.send);
		check_fresh_then_dirty(rings.recv);
		check_fresh_then_dirty(rings.send_cq);
		CHECK_OK(ibv_resize_cq(pair.a->recv_cq, 500));
		check_fresh_then_dirty(rings_of(pair.a).recv_cq);
		pair_destroy(pair);
		pair = pair_new(device, IBV_QPT_RC);
	}
}

static void completions_carry_nothing_else(void)
{
	struct ib_uverbs_wc wanted = {
		.wr_id = 1, .opcode = IBV_WC_RECV, .byte_len = 8,
	}, *written;
	struct ring ring;

	set_up(IBV_QPT_RC);
	ring = rings_of(pair.b).recv_cq;
	written = memset(ring_next(&ring), 0xa5, sizeof(*written));
	post_recv(pair.b, 1, local_at(mine, 0, 8));
	post_send(pair.a, 2, IBV_WR_SEND, local_at(mine, 8, 8), NO_REMOTE);
	EXPECT_OK(pair.b->recv_cq, 1);
	wanted.qp_num = pair.b->qp->qp_num;
	wanted.src_qp = written->src_qp ? pair.a->qp->qp_num : 0;
	wanted.port_num = written->port_num ? PORT : 0;
	CHECK_SAME(written, &wanted, sizeof(wanted));
}

static void rings_of_another_context(void)
{
	struct device *other;

	set_up(IBV_QPT_RC);
	other = device_open();
	for (off_t offset = 0; offset < (off_t)MIB; offset += PAGE)
		for (size_t length = PAGE; length <= 4 * PAGE; length += PAGE)
			CHECK(mmap(NULL, length, PROT_READ, MAP_SHARED, other->context->cmd_fd,
				   offset) == MAP_FAILED);
}

static void locked_memory_limit(void)
{
	struct rlimit limit = { 16 * PAGE, 16 * PAGE };
	size_t rest = 16 * PAGE - SIZE;
	struct buffer *unpinned;

	CHECK_SYS(setrlimit(RLIMIT_MEMLOCK, &limit));
	set_up(IBV_QPT_RC);
	unpinned = buffer_new(device, ODP, MIB);
	for (int round = 0; round < 3; round++) {
		struct ibv_mr *mr = register_memory(device, PINNED, unpinned->data, rest, 0);

		/* Neither a cached key nor a second context starts the count afresh. */
		CHECK(!ibv_reg_mr(device_open()->pd, unpinned->data, 1, 0));
		CHECK_EQ(errno, ENOMEM);
		CHECK_OK(ibv_dereg_mr(mr));
	}
}

static void memory_cgroup_pays(void)
{
	struct qp_options deep = qp_defaults(IBV_QPT_RC);
	struct buffer *from, *to;
	/* libferrule's entries are about half as long. */
	size_t unit = own_provider() ? MIB / 2 : MIB;
	long long before;

	write_text("0", CGROUP "/cgroup.procs");
	set_up(IBV_QPT_RC);

	ktap_context("a CQ");
	before = read_number(CGROUP "/memory.current");
	CHECK_PTR(ibv_create_cq(device->context, 65535, NULL, NULL, 0));
	CHECK_GE(read_number(CGROUP "/memory.current") - before, 3 * unit);

	ktap_context("a QP");
	deep.cap.max_send_wr = 16383;
	deep.cap.max_send_sge = 32;
	before = read_number(CGROUP "/memory.current");
	endpoint_create(device, &deep);
	CHECK_GE(read_number(CGROUP "/memory.current") - before, 16 * unit);

	ktap_context("pages that the driver's workers fault in");
	/* Or writing a guard could bring in half of a buffer as a huge page. */
	CHECK_SYS(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
	from = buffer_new(device, ODP, 4 * MIB);
	to = buffer_new(device, ODP, 4 * MIB);
	before = read_number(CGROUP "/memory.current");
	move_bytes(pair, IBV_WR_RDMA_WRITE, to, 0, from, 0, 4 * MIB);
	CHECK_GE(read_number(CGROUP "/memory.current") - before, 3 * MIB);
}

static void diagnostics_are_for_root(void)
{
	static const char *const files[] = { "keys", "errors", "fatal" };
	char path[100];

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		struct stat status;

		snprintf(path, sizeof(path), "/sys/kernel/debug/ferrule/%s/%s", device_name(),
			 files[i]);
		CHECK_SYS(stat(path, &status));
		CHECK_EQ(status.st_uid, 0);
		CHECK_EQ(status.st_mode & 0077, 0);
	}
}

int main(void)
{
	victim.data = CHECK_PTR(mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
				     -1, 0));
	pattern_fill(victim.data, SIZE, 1);
	victim.mr = register_memory(device_open(), PINNED, victim.data, SIZE, ACCESS_ALL);

	ktap_run(keys_of_another_process, "another process's keys are useless");
	ktap_run(dma_keys, "the kernel's DMA keys are useless");
	ktap_run(released_key, "a released key is useless");
	/* own_abi.c has these for the other layout. */
	if (!own_provider()) {
		ktap_run(requests_beyond_their_entry, "a request cannot reach past its ring entry");
		ktap_run(kernel_only_requests,
			 "fast registration and address handle 0 are refused");
		ktap_run(completions_carry_nothing_else, "a completion has no stray bytes");
	}
	ktap_run(new_rings_are_blank, "new rings are blank");
	ktap_run(rings_of_another_context, "another context's rings cannot be mapped");
	ktap_run(locked_memory_limit, "RLIMIT_MEMLOCK holds");
	ktap_run(diagnostics_are_for_root, "the debugfs files are root's alone");

	write_text("+memory", CGROUPS "/cgroup.subtree_control");
	CHECK_SYS(mkdir(CGROUP, 0755));
	ktap_run(memory_cgroup_pays, "rings and faulted pages are charged to the cgroup");
	WAIT_FOR(!rmdir(CGROUP));
	return ktap_done();
}

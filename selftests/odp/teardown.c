// SPDX-License-Identifier: GPL-2.0
/*
 * A fault that never ends keeps nothing alive: not its QP, its region, its
 * process, its link or the module.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 * ferrule-run: provider=ferrule
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keys.h"
#include "mapping.h"
#include "selftest.h"

static enum paging paging;
static bool at_responder;
static struct device *device;
static struct buffer *region, *plain;
static struct stall stall;
static struct pair pair;

static void get_stuck(void)
{
	struct buffer *from, *to;

	device = device_open();
	pair = pair_new(device, IBV_QPT_RC);
	region = buffer_new(device, paging, 4 * PAGE);
	plain = buffer_new(device, PINNED, 4 * PAGE);
	buffer_fill(plain, 1);
	stall = stall_begin(region->data, region->length);
	from = at_responder ? plain : region;
	to = at_responder ? region : plain;
	post_send(pair.a, 1, IBV_WR_RDMA_WRITE, local_at(from, 0, 4 * PAGE), remote_at(to, 0));
	stall_wait(&stall);
}

/* When the page does arrive, the transfer that wanted it must not go on. */
static void check_abandoned(void)
{
	stall_release(&stall, 2);
	sleep_ms(50);
	check_buffer(region, 2);
	check_buffer(plain, 1);
}

static void qp_destroyed(void)
{
	get_stuck();
	pair_destroy(pair);
	check_abandoned();
}

static void qp_flushed(void)
{
	get_stuck();
	endpoint_move(pair.a, IBV_QPS_ERR);
	EXPECT_WC(pair.a->send_cq, 1, IBV_WC_WR_FLUSH_ERR);
	pair_reconnect(pair);
	device_reads(pair, plain, 0, plain->length, 1);
	check_abandoned();
}

static void region_released(void)
{
	get_stuck();
	CHECK_OK(ibv_dereg_mr(region->mr));
	EXPECT_WC(pair.a->send_cq, 1, at_responder ? IBV_WC_REM_ACCESS_ERR : IBV_WC_LOC_PROT_ERR);
	check_abandoned();
}

static int prefetch_last_page(uint32_t flags)
{
	struct ibv_sge page = local_at(region, region->length - PAGE, PAGE);

	return ibv_advise_mr(device->pd, IBV_ADVISE_MR_ADVICE_PREFETCH, flags, &page, 1);
}

/* The parent takes a copy of the userfaultfd, so that the child's death does not end the fault. */
static void process_killed(void)
{
	struct device *observer = device_open();
	size_t keys = live_keys(observer);
	int stuck[2], fd, status;
	pid_t child;

	CHECK_SYS(pipe(stuck));
	child = CHECK_SYS(fork());
	if (!child) {
		get_stuck();
		/* Two workers that take turns always have a hold on the address space. */
		sleep_ms(200);
		CHECK_OK(prefetch_last_page(0));
		stall_wait(&stall);
		CHECK_EQ(write(stuck[1], &stall.fd, sizeof(fd)), sizeof(fd));
		pause();
	}
	close(stuck[1]);
	CHECK_EQ(read(stuck[0], &fd, sizeof(fd)), sizeof(fd));
	CHECK_SYS(pidfd_getfd(CHECK_SYS(pidfd_open(child, 0)), fd, 0));

	CHECK_SYS(kill(child, SIGKILL));
	CHECK_SYS(waitpid(child, &status, 0));
	CHECK(WIFSIGNALED(status));
	WAIT_FOR(live_keys(observer) <= keys);
}

static void link_deleted(void)
{
	get_stuck();
	shell("rdma link delete %s", device_name());
	check_abandoned();
}

static void *prefetch_and_fail(void *unused)
{
	CHECK_NE(prefetch_last_page(IBV_ADVISE_MR_FLAG_FLUSH), 0);
	return unused;
}

static void link_deleted_in_verb(void)
{
	pthread_t thread;

	device = device_open();
	region = buffer_new(device, ODP, 4 * PAGE);
	stall = stall_begin(region->data, region->length);
	CHECK_OK(pthread_create(&thread, NULL, prefetch_and_fail, NULL));
	stall_wait(&stall);
	shell("rdma link delete %s", device_name());
	CHECK_OK(pthread_join(thread, NULL));
}

static void module_removed(void)
{
	get_stuck();
	shell("rmmod ferrule");
	check_abandoned();
}

static void module_held(void)
{
	get_stuck();
	shell("rmmod ferrule 2>&1 | grep -q 'in use'");
	shell("rdma link delete %s", device_name());
	check_abandoned();
}

static bool has_address(void)
{
	char path[128], gid[64] = "";
	FILE *file;

	snprintf(path, sizeof(path), "/sys/class/infiniband/%s/ports/1/gids/1", device_name());
	file = CHECK_PTR(fopen(path, "r"));
	CHECK(fgets(gid, sizeof(gid), file));
	fclose(file);
	return gid[25] == 'f';
}

static void restore_link(void)
{
	shell("modprobe ferrule $FERRULE_MODULE");
	shell("test -e /sys/class/infiniband/%1$s || rdma link add %1$s type %2$s netdev veth0",
	      device_name(), link_type());
	WAIT_FOR(has_address());
}

int main(void)
{
	ktap_time_limit = 40;
	for (int side = 0; side < 2; side++) {
		const char *name = side ? "responder" : "requester";

		at_responder = side;
		paging = side ? ODP : IMPLICIT;
		ktap_run(qp_destroyed, "a parked %s is destroyed", name);
		ktap_run(qp_flushed, "a parked %s is flushed and used again", name);
		ktap_run(region_released, "a parked %s's region is released", name);
		ktap_run(process_killed, "a parked %s's process is killed", name);
	}
	ktap_run(link_deleted, "the link is deleted during a fault");
	restore_link();
	ktap_run(link_deleted_in_verb, "the link is deleted while a prefetch waits in its verb");
	restore_link();
	if (own_provider())
		ktap_run(module_held, "the doorbell holds the module during a fault");
	else
		ktap_run(module_removed, "the module is removed during a fault");
	restore_link();
	return ktap_done();
}

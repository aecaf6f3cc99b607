// SPDX-License-Identifier: GPL-2.0
/*
 * One end of a verified transfer between two machines. The client WRITEs a
 * pattern, SENDs word of that, and READs the server's own pattern back.
 *
 * Usage: remote server|client SERVER_ADDRESS PORT
 */
#include <netdb.h>
#include <string.h>

#include "selftest.h"

#define LENGTH (4 * MIB + 3)

enum { CLIENT_SEED = 1, SERVER_SEED = 2 };

static bool server;
static struct addrinfo *address;

static int meet(void)
{
	int fd = CHECK_SYS(socket(address->ai_family, SOCK_STREAM, 0));

	if (!server) {
		WAIT_FOR(!connect(fd, address->ai_addr, address->ai_addrlen));
		return fd;
	}
	CHECK_SYS(bind(fd, address->ai_addr, address->ai_addrlen));
	CHECK_SYS(listen(fd, 1));
	return CHECK_SYS(accept(fd, NULL, NULL));
}

static void serve(struct endpoint *endpoint, int fd, struct buffer *in, struct buffer *out)
{
	struct ibv_sge remotes[] = { remote_at(in, 0), remote_at(out, 0) };
	char end;

	post_recv(endpoint, 0, local_at(in, 0, 0));
	CHECK_EQ(send(fd, remotes, sizeof(remotes), 0), sizeof(remotes));
	CHECK_EQ(recv(fd, &end, 1, 0), 0);
	EXPECT_OK(endpoint->recv_cq, 0);
	check_buffer(in, CLIENT_SEED);
}

static void call(struct endpoint *endpoint, int fd, struct buffer *in, struct buffer *out)
{
	struct ibv_sge remotes[2];

	CHECK_EQ(recv(fd, remotes, sizeof(remotes), MSG_WAITALL), sizeof(remotes));
	post_send(endpoint, 0, IBV_WR_RDMA_WRITE, local_at(out, 0, LENGTH), remotes[0]);
	post_send(endpoint, 1, IBV_WR_SEND, local_at(out, 0, 0), NO_REMOTE);
	post_send(endpoint, 2, IBV_WR_RDMA_READ, local_at(in, 0, LENGTH), remotes[1]);
	for (int id = 0; id < 3; id++)
		EXPECT_OK(endpoint->send_cq, id);
	check_buffer(in, SERVER_SEED);
}

static void exchange(void)
{
	struct qp_options options = qp_defaults(IBV_QPT_RC);
	struct device *device = device_open();
	struct endpoint *endpoint = endpoint_create(device, &options);
	struct buffer *in = buffer_create(device, ODP, 7, LENGTH, ACCESS_ALL);
	struct buffer *out = buffer_create(device, PINNED, 4001, LENGTH, ACCESS_ALL);
	int fd = meet();

	buffer_fill(out, server ? SERVER_SEED : CLIENT_SEED);
	endpoint_connect_over(endpoint, fd);
	(server ? serve : call)(endpoint, fd, in, out);
	CHECK_GE(counter(device, "rcvd_bytes"), LENGTH);
	CHECK_EQ(counter(device, "icrc_errors"), 0);
}

int main(int argc, char **argv)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM };

	CHECK_EQ(argc, 4);
	server = !strcmp(argv[1], "server");
	CHECK_EQ(getaddrinfo(argv[2], argv[3], &hints, &address), 0);
	ktap_run(exchange, "a transfer as the %s", argv[1]);
	return ktap_done();
}

// SPDX-License-Identifier: GPL-2.0
/* Adds and removes the spare netdev and its link. */
#include <linux/netlink.h>
#include <net/if.h>
#include <rdma/rdma_netlink.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "spare.h"

#define SYSFS "/sys/class/infiniband/" SPARE_DEVICE

struct name_attribute {
	struct nlattr header;
	char text[16];
};

#define NAME_ATTRIBUTE(type, name) { { sizeof(struct name_attribute), type }, name }

void spare_netdev_add(void)
{
	shell("ip -batch - <<END\n"
	      "link add " SPARE_NETDEV " mtu 9000 type veth peer name spare1\n"
	      "address add 198.51.100.9/24 dev " SPARE_NETDEV "\n"
	      "link set spare1 up\n"
	      "link set " SPARE_NETDEV " up\n"
	      "END");
}

int spare_link_add(void)
{
	struct {
		struct nlmsghdr header;
		struct name_attribute names[3];
	} request = {
		.header = {
			.nlmsg_len = sizeof(request),
			.nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_NEWLINK),
			.nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK,
		},
		.names = {
			NAME_ATTRIBUTE(RDMA_NLDEV_ATTR_DEV_NAME, SPARE_DEVICE),
			NAME_ATTRIBUTE(RDMA_NLDEV_ATTR_LINK_TYPE, ""),
			NAME_ATTRIBUTE(RDMA_NLDEV_ATTR_NDEV_NAME, SPARE_NETDEV),
		},
	};
	struct {
		struct nlmsghdr header;
		struct nlmsgerr body;
	} reply;
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA), error;

	if (fd < 0)
		return errno;
	strncpy(request.names[1].text, link_type(), sizeof(request.names[1].text) - 1);
	if (send(fd, &request, sizeof(request), 0) < 0 || recv(fd, &reply, sizeof(reply), 0) < 0)
		error = errno;
	else
		error = -reply.body.error;
	close(fd);
	return error;
}

bool spare_link_exists(void)
{
	return !access(SYSFS, F_OK);
}

struct device *spare_open(void)
{
	if (!if_nametoindex(SPARE_NETDEV))
		spare_netdev_add();
	CHECK_OK(spare_link_add());
	WAIT_FOR(strstr(read_text(SYSFS "/ports/1/state"), "ACTIVE"));
	WAIT_FOR(strstr(read_text(SYSFS "/ports/1/gids/1"), "ffff"));
	return device_open_named(SPARE_DEVICE);
}

void spare_remove(void)
{
	if (if_nametoindex(SPARE_NETDEV))
		shell("ip link delete " SPARE_NETDEV);
	WAIT_FOR(!spare_link_exists());
}

# SPDX-License-Identifier: GPL-2.0
# Included by Kbuild: stops the build, naming the options, on a kernel that
# lacks something the module cannot do without, or that it cannot run on.

ferrule-needs := 64BIT RUST INET IPV6 INFINIBAND INFINIBAND_USER_ACCESS \
	INFINIBAND_ON_DEMAND_PAGING DMA_SHARED_BUFFER NET_UDP_TUNNEL CRC32
ferrule-lacks := $(strip $(foreach o,$(ferrule-needs),$(if $(CONFIG_$(o)),,CONFIG_$(o))))

# "make clean" reads Kbuild without the kernel's configuration.
ifdef CONFIG_CC_VERSION_TEXT
ifneq ($(ferrule-lacks),)
$(error This kernel lacks $(ferrule-lacks). See the start of $(src)/.config.fragment)
endif
# The reason is at Bh, in rust/rdma/base/sync.rs.
ifneq ($(CONFIG_PREEMPT_RT),)
$(error This kernel has CONFIG_PREEMPT_RT, which Ferrule does not support)
endif
endif

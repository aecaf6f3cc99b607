// SPDX-License-Identifier: GPL-2.0
/* Mapping the rings that the driver allocates. */
#include <sys/mman.h>

#include "ferrule.h"

int fer_map_ring(struct ibv_context *context, struct fer_ring *ring, struct ferrule_mapping where)
{
	struct ferrule_ring *shared;

	if (!where.size)
		return 0;
	shared = mmap(NULL, where.size, PROT_READ | PROT_WRITE, MAP_SHARED, context->cmd_fd,
		      where.offset);
	if (shared == MAP_FAILED)
		return errno;

	fer_unmap_ring(ring);
	*ring = (struct fer_ring){ shared, where.size, shared->entry_shift, shared->index_mask };
	return 0;
}

void fer_unmap_ring(struct fer_ring *ring)
{
	if (ring->shared)
		munmap(ring->shared, ring->size);
}

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The interface of the test dma-buf exporter. Each open file of the device
 * controls one buffer.
 */
#ifndef FERRULE_TEST_EXPORTER_H
#define FERRULE_TEST_EXPORTER_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define EXPORTER_NAME		"ferrule_test_exporter"
#define EXPORTER_MAX_SIZE	(64 << 20)

/* What fills the memory that the buffer has left. */
#define EXPORTER_POISON		0xdb

struct exporter_create {
	__u32 size;
	__u32 no_vmap;		/* offer no CPU mapping, as VFIO does */
};

struct exporter_copy {
	__u64 address;
	__u32 offset;
	__u32 length;
};

struct exporter_state {
	__u32 attachments;
	__u32 mappings;		/* DMA and CPU mappings that exist now */
	__u32 cpu_accesses;	/* begun and not yet ended */
	__u32 late_writes;	/* times that memory changed after the buffer left it */
};

/* Returns the descriptor of a new, zeroed dma-buf. */
#define EXPORTER_CREATE		_IOW(0xfe, 0, struct exporter_create)
#define EXPORTER_READ		_IOW(0xfe, 1, struct exporter_copy)
#define EXPORTER_WRITE		_IOW(0xfe, 2, struct exporter_copy)
#define EXPORTER_STATE		_IOR(0xfe, 3, struct exporter_state)
/* Moves the contents to other pages. EBUSY: an importer kept its pin or CPU mapping. */
#define EXPORTER_MOVE		_IO(0xfe, 4)
/* The same in two steps, with a fence pending and poison in the new pages between. */
#define EXPORTER_MOVE_BEGIN	_IO(0xfe, 5)
#define EXPORTER_MOVE_END	_IO(0xfe, 6)
/* Moves the contents and refuses new mappings until EXPORTER_RESTORE. */
#define EXPORTER_REVOKE		_IO(0xfe, 7)
#define EXPORTER_RESTORE	_IO(0xfe, 8)
/* From now on vmap fails, as it does for the buffers of some GPUs. */
#define EXPORTER_REFUSE_VMAP	_IO(0xfe, 9)

#endif

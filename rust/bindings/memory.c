// SPDX-License-Identifier: GPL-2.0
/* Shims for DMA, pinned and mirrored memory, dma-buf and key pools. */

#include <linux/dma-buf.h>
#include <linux/dma-direct.h>
#include <linux/dma-map-ops.h>
#include <linux/dma-resv.h>
#include <linux/hmm.h>
#include <linux/magic.h>
#include <linux/memcontrol.h>
#include <linux/mm.h>
#include <linux/mmu_notifier.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/platform_device.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/shrinker.h>
#include <linux/swiotlb.h>
#include <linux/timer.h>
#include <rdma/frmr_pools.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#include <rdma/restrack.h>

#ifndef __BINDGEN__
#define CREATE_TRACE_POINTS
#endif
#include "memory_trace.h"
#undef CREATE_TRACE_POINTS

MODULE_IMPORT_NS("DMA_BUF");

/* Read sections */

static DEFINE_PER_CPU_ALIGNED(unsigned long, rdma_reader);

unsigned long *rdma_helper_this_cpu_reader(void)
{
	return this_cpu_ptr(&rdma_reader);
}

/* The word of the first possible CPU after *cpu, which it advances, or NULL. */
unsigned long *rdma_helper_next_cpu_reader(int *cpu)
{
	*cpu = cpumask_next(*cpu, cpu_possible_mask);
	return *cpu < nr_cpu_ids ? per_cpu_ptr(&rdma_reader, *cpu) : NULL;
}

/* The DMA device */

struct platform_device *rdma_helper_dma_device_register(const char *name, u32 max_segment)
{
	const struct platform_device_info info = {
		.name = name,
		.id = PLATFORM_DEVID_NONE,
		.dma_mask = DMA_BIT_MASK(64),
	};
	struct platform_device *pdev = platform_device_register_full(&info);

	if (IS_ERR(pdev))
		return pdev;
	dma_set_max_seg_size(&pdev->dev, max_segment);
	dma_set_seg_boundary(&pdev->dev, ULONG_MAX);
#if defined(CONFIG_ARCH_HAS_SYNC_DMA_FOR_DEVICE) || defined(CONFIG_ARCH_HAS_SYNC_DMA_FOR_CPU) || \
	defined(CONFIG_ARCH_HAS_SYNC_DMA_FOR_CPU_ALL)
	/* The "device" is a CPU, so it is coherent on every architecture. */
	dev_set_dma_coherent(&pdev->dev);
#endif
	return pdev;
}

bool rdma_helper_dma_is_translated(struct device *dev)
{
	return get_dma_ops(dev) || device_iommu_mapped(dev);
}

bool rdma_helper_dma_is_bounced(struct device *dev)
{
	return is_swiotlb_force_bounce(dev);
}

/* NULL unless both ends are memory. @len is not zero and far below a memory section. */
void *rdma_helper_dma_to_virt(struct device *dev, u64 address, size_t len)
{
	phys_addr_t first = dma_to_phys(dev, address), last = first + len - 1;

	if (last < first || !pfn_valid(PHYS_PFN(first)) || !pfn_valid(PHYS_PFN(last)))
		return NULL;
	return phys_to_virt(first);
}

/* 1 if ATS is enabled on the PCI function called @name, 0 if not, or -ENODEV. */
int rdma_helper_pci_ats_enabled(const char *name)
{
	int enabled = -ENODEV;
#ifdef CONFIG_PCI_ATS
	struct device *dev = bus_find_device_by_name(&pci_bus_type, NULL, name);

	if (dev)
		enabled = to_pci_dev(dev)->ats_enabled;
	put_device(dev);
#endif
	return enabled;
}

/* Pinned memory and scatter lists */

struct ib_umem *rdma_helper_ib_umem_get_va(struct ib_device *device, unsigned long address,
					   size_t size, int access)
{
	return ib_umem_get_va(device, address, size, access);
}

/* Reads the CPU's view of an entry, and returns the next entry. */
struct scatterlist *rdma_helper_sg_read(struct scatterlist *sg, void **address, u32 *len)
{
	*address = sg_virt(sg);
	*len = sg->length;
	return sg_next(sg);
}

/* Reads the device's view of an entry, and returns the next entry. */
struct scatterlist *rdma_helper_sg_read_dma(struct scatterlist *sg, u64 *address, u32 *len)
{
	*address = sg_dma_address(sg);
	*len = sg_dma_len(sg);
	return sg_next(sg);
}

struct shrinker *rdma_helper_shrinker_alloc(const char *name)
{
	return shrinker_alloc(0, "%s", name);
}

/* Mirrored address spaces */

unsigned long rdma_helper_task_size_max(void)
{
	return TASK_SIZE_MAX;
}

void rdma_helper_xa_init_accounted(struct xarray *xa)
{
	xa_init_flags(xa, XA_FLAGS_ACCOUNT);
}

int rdma_helper_xa_insert_accounted(struct xarray *xa, unsigned long index, void *entry)
{
	return xa_insert(xa, index, entry, GFP_KERNEL_ACCOUNT);
}

void *rdma_helper_xa_find_present(struct xarray *xa, unsigned long *index, unsigned long max)
{
	return xa_find(xa, index, max, XA_PRESENT);
}

bool rdma_helper_mmu_notifier_range_blockable(const struct mmu_notifier_range *range)
{
	return mmu_notifier_range_blockable(range);
}

void rdma_helper_mmu_interval_set_seq(struct mmu_interval_notifier *notifier, unsigned long seq)
{
	mmu_interval_set_seq(notifier, seq);
}

bool rdma_helper_mmu_interval_read_retry(struct mmu_interval_notifier *notifier, unsigned long seq)
{
	return mmu_interval_read_retry(notifier, seq);
}

/* Whether a task still runs in @mm, as far as the kernel keeps track. */
bool rdma_helper_mm_has_owner(struct mm_struct *mm)
{
#ifdef CONFIG_MEMCG
	return rcu_access_pointer(mm->owner);
#else
	return true;
#endif
}

/*
 * The bounds of the mapping at @address, if the CPU may reach its pages through
 * the linear map. The pages of memfd_secret() are taken out of that map, and
 * those of a shadow stack look writable but are not.
 */
bool rdma_helper_vma_bounds(struct mm_struct *mm, unsigned long address, unsigned long *start,
			    unsigned long *end)
{
	struct vm_area_struct *vma = vma_lookup(mm, address);

	if (!vma || vma->vm_flags & VM_SHADOW_STACK ||
	    (vma->vm_file && file_inode(vma->vm_file)->i_sb->s_magic == SECRETMEM_MAGIC))
		return false;
	*start = vma->vm_start;
	*end = vma->vm_end;
	return true;
}

/* Faults pages in and takes no reference. Without @locked, it stops where it would wait. */
long rdma_helper_fault_in_remote(struct mm_struct *mm, unsigned long start, unsigned long pages,
				 bool write, int *locked)
{
	unsigned int flags = FOLL_HONOR_NUMA_FAULT | (write ? FOLL_WRITE : 0) |
			     (locked ? FOLL_INTERRUPTIBLE : FOLL_NOWAIT);

	return get_user_pages_remote(mm, start, pages, flags, NULL, locked);
}

/* NULL for a page of a device's BAR, which is not in the linear map. */
void *rdma_helper_hmm_pfn_to_virt(unsigned long hmm_pfn)
{
	struct page *page = hmm_pfn_to_page(hmm_pfn);

	return is_pci_p2pdma_page(page) ? NULL : page_address(page);
}

void rdma_helper_virt_mark_dirty(const void *address)
{
	struct folio *folio = virt_to_folio(address);

	if (!folio_test_dirty(folio))
		folio_mark_dirty(folio);
}

struct rdma_charge {
	void *memcg;
	void *previous;
};

void rdma_helper_charge_to_mm(struct rdma_charge *charge, struct mm_struct *mm)
{
	charge->memcg = get_mem_cgroup_from_mm(mm);
	charge->previous = set_active_memcg(charge->memcg);
}

void rdma_helper_charge_end(struct rdma_charge *charge)
{
	set_active_memcg(charge->previous);
	mem_cgroup_put(charge->memcg);
}

struct rdma_alarm {
	struct timer_list timer;
	struct task_struct *task;
};

static void rdma_alarm_ring(struct timer_list *timer)
{
	struct rdma_alarm *alarm = timer_container_of(alarm, timer, timer);

	set_tsk_thread_flag(alarm->task, TIF_NOTIFY_SIGNAL);
	wake_up_process(alarm->task);
}

/* In @ms, ends the caller's interruptible sleep as a signal with no handler would. */
void rdma_helper_alarm_set(struct rdma_alarm *alarm, unsigned int ms)
{
	alarm->task = current;
	timer_setup_on_stack(&alarm->timer, rdma_alarm_ring, 0);
	mod_timer(&alarm->timer, jiffies + msecs_to_jiffies(ms));
}

void rdma_helper_alarm_clear(struct rdma_alarm *alarm)
{
	timer_delete_sync(&alarm->timer);
	timer_destroy_on_stack(&alarm->timer);
	/* A process clears it on its way out of the kernel. */
	if (current->flags & PF_KTHREAD)
		clear_notify_signal();
}

void rdma_helper_trace_odp_fault(u32 key, u64 iova, u64 size, u64 before, u64 after, bool write)
{
	trace_odp_fault(key, iova, size, before, after, write);
}

void rdma_helper_trace_odp_invalidate(u32 key, u64 iova, u64 size, u64 pages)
{
	trace_odp_invalidate(key, iova, size, pages);
}

/* dma-buf */

bool rdma_helper_dma_buf_is_udmabuf(const struct dma_buf *buffer)
{
	return buffer->exp_name && !strcmp(buffer->exp_name, "udmabuf");
}

void rdma_helper_dma_buf_lock(struct dma_buf *buffer)
{
	dma_resv_lock(buffer->resv, NULL);
}

void rdma_helper_dma_buf_unlock(struct dma_buf *buffer)
{
	dma_resv_unlock(buffer->resv);
}

/* `rdma stat show mr` */

struct nlattr *rdma_helper_hwcounters_start(struct sk_buff *msg)
{
	return nla_nest_start(msg, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS);
}

void rdma_helper_hwcounters_end(struct sk_buff *msg, struct nlattr *table, bool complete)
{
	if (complete)
		nla_nest_end(msg, table);
	else
		nla_nest_cancel(msg, table);
}

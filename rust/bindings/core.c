// SPDX-License-Identifier: GPL-2.0
/* Shims for locks, RCU, deferred work, per-CPU data and fault injection. */

#include <linux/bottom_half.h>
#include <linux/dcache.h>
#include <linux/debugfs.h>
#include <linux/fault-inject.h>
#include <linux/hrtimer.h>
#include <linux/percpu.h>
#include <linux/rcupdate.h>
#include <linux/sched.h>
#include <linux/spinlock.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

void rdma_helper_local_bh_disable(void)
{
	local_bh_disable();
}

void rdma_helper_local_bh_enable(void)
{
	local_bh_enable();
}

bool rdma_helper_may_enable_bh(void)
{
	return !irqs_disabled() && !in_hardirq() && !in_nmi();
}

void rdma_helper_cond_resched(void)
{
	cond_resched();
}

unsigned long rdma_helper_spin_lock_irqsave(spinlock_t *lock)
{
	unsigned long flags;

	spin_lock_irqsave(lock, flags);
	return flags;
}

bool rdma_helper_spin_trylock_irqsave(spinlock_t *lock, unsigned long *flags)
{
	return spin_trylock_irqsave(lock, *flags);
}

void rdma_helper_spin_unlock_irqrestore(spinlock_t *lock, unsigned long flags)
{
	spin_unlock_irqrestore(lock, flags);
}

void rdma_helper_xa_init_alloc(struct xarray *xa)
{
	xa_init_flags(xa, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT);
}

int rdma_helper_xa_reserve_cyclic(struct xarray *xa, u32 *id, u32 min, u32 max, u32 *next)
{
	return xa_alloc_cyclic(xa, id, NULL, XA_LIMIT(min, max), next, GFP_KERNEL);
}

/* The slot is reserved, so the store allocates nothing and cannot fail. */
void rdma_helper_xa_fill(struct xarray *xa, u32 id, void *entry)
{
	xa_store(xa, id, entry, GFP_NOWAIT);
}

struct workqueue_struct *rdma_helper_alloc_unbound_workqueue(const char *name, bool reclaim,
							     int max_active)
{
	return alloc_workqueue("%s", WQ_UNBOUND | (reclaim ? WQ_MEM_RECLAIM : 0), max_active, name);
}

struct workqueue_struct *rdma_helper_alloc_percpu_workqueue(const char *name)
{
	return alloc_workqueue("%s", WQ_PERCPU | WQ_MEM_RECLAIM | WQ_CPU_INTENSIVE, 0, name);
}

void rdma_helper_init_work(struct work_struct *work, work_func_t func,
			   void *key)
{
	__INIT_WORK_KEY(work, func, 0, (struct lock_class_key *)key);
}

void rdma_helper_queue_work(struct workqueue_struct *queue, struct work_struct *work)
{
	queue_work(queue, work);
}

void rdma_helper_hrtimer_start_at(struct hrtimer *timer, s64 ns)
{
	hrtimer_start(timer, ns, HRTIMER_MODE_ABS);
}

u64 __percpu *rdma_helper_alloc_percpu_u64(size_t count)
{
	return __alloc_percpu(array_size(count, sizeof(u64)), sizeof(u64));
}

void rdma_helper_this_cpu_add_u64(u64 __percpu *counter, u64 value)
{
	this_cpu_add(*counter, value);
}

u64 rdma_helper_per_cpu_sum_u64(u64 __percpu *counter)
{
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(*per_cpu_ptr(counter, cpu));
	return sum;
}

#ifdef CONFIG_FAULT_INJECTION_DEBUG_FS
struct dentry *rdma_helper_fault_attr_expose(struct fault_attr *attr, const char *name,
					     struct dentry *parent)
{
	*attr = (struct fault_attr)FAULT_ATTR_INITIALIZER;
	/* A stack dump for each dropped packet would flood the log. */
	attr->verbose = 0;
	return fault_create_debugfs_attr(name, parent, attr);
}

bool rdma_helper_fault_attr_strikes(struct fault_attr *attr)
{
	return should_fail(attr, 1);
}
#endif

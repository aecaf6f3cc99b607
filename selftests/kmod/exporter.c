// SPDX-License-Identifier: GPL-2.0
/*
 * A dma-buf exporter that moves and revokes its buffer on request, as a GPU
 * driver does and udmabuf never does.
 *
 * The buffer takes turns in three stores. One that it has left stays mapped and
 * is filled with poison, so a stale translation shows as wrong bytes or as a
 * late write, and not as a crash.
 */
#include <linux/dma-buf.h>
#include <linux/dma-fence.h>
#include <linux/dma-mapping.h>
#include <linux/dma-resv.h>
#include <linux/file.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "exporter.h"

#define STORES 3

/* Changed under the dma-buf's reservation lock, the atomics aside. */
struct buffer {
	size_t size;
	void *store[STORES];
	unsigned int now;
	bool revoked, refuses_vmap;
	struct dma_fence *moving;
	unsigned int pins, dma_maps, cpu_maps, late_writes;
	atomic_t attachments, cpu_accesses;
};

/* One open file. @lock orders its commands and nests outside everything else. */
struct control {
	struct mutex lock;
	struct dma_buf *dmabuf;
};

static void *previous_store(struct buffer *buf)
{
	return buf->store[(buf->now + STORES - 1) % STORES];
}

static int buffer_attach(struct dma_buf *dmabuf, struct dma_buf_attachment *attach)
{
	struct buffer *buf = dmabuf->priv;

	atomic_inc(&buf->attachments);
	return 0;
}

static void buffer_detach(struct dma_buf *dmabuf, struct dma_buf_attachment *attach)
{
	struct buffer *buf = dmabuf->priv;

	atomic_dec(&buf->attachments);
}

static int buffer_pin(struct dma_buf_attachment *attach)
{
	struct buffer *buf = attach->dmabuf->priv;

	buf->pins++;
	return 0;
}

static void buffer_unpin(struct dma_buf_attachment *attach)
{
	struct buffer *buf = attach->dmabuf->priv;

	buf->pins--;
}

static struct sg_table *buffer_map(struct dma_buf_attachment *attach, enum dma_data_direction dir)
{
	struct buffer *buf = attach->dmabuf->priv;
	struct scatterlist *sg;
	struct sg_table *table;
	int i, ret;

	if (buf->revoked)
		return ERR_PTR(-ENODEV);

	table = kzalloc_obj(*table);
	if (!table)
		return ERR_PTR(-ENOMEM);
	ret = sg_alloc_table(table, buf->size >> PAGE_SHIFT, GFP_KERNEL);
	if (ret)
		goto free;
	for_each_sgtable_sg(table, sg, i)
		sg_set_page(sg, vmalloc_to_page(buf->store[buf->now] + i * PAGE_SIZE),
			    PAGE_SIZE, 0);
	ret = dma_map_sgtable(attach->dev, table, dir, DMA_ATTR_SKIP_CPU_SYNC);
	if (ret)
		goto free_table;

	buf->dma_maps++;
	return table;

free_table:
	sg_free_table(table);
free:
	kfree(table);
	return ERR_PTR(ret);
}

static void buffer_unmap(struct dma_buf_attachment *attach, struct sg_table *table,
			 enum dma_data_direction dir)
{
	struct buffer *buf = attach->dmabuf->priv;

	dma_unmap_sgtable(attach->dev, table, dir, DMA_ATTR_SKIP_CPU_SYNC);
	sg_free_table(table);
	kfree(table);
	buf->dma_maps--;
}

static int buffer_begin_cpu_access(struct dma_buf *dmabuf, enum dma_data_direction dir)
{
	struct buffer *buf = dmabuf->priv;

	might_sleep();
	atomic_inc(&buf->cpu_accesses);
	return 0;
}

static int buffer_end_cpu_access(struct dma_buf *dmabuf, enum dma_data_direction dir)
{
	struct buffer *buf = dmabuf->priv;

	might_sleep();
	atomic_dec(&buf->cpu_accesses);
	return 0;
}

/* dma_buf_vmap() warns when this fails. */
static int buffer_vmap(struct dma_buf *dmabuf, struct iosys_map *map)
{
	struct buffer *buf = dmabuf->priv;

	if (buf->revoked)
		return -ENODEV;
	if (buf->refuses_vmap)
		return -EOPNOTSUPP;
	iosys_map_set_vaddr(map, buf->store[buf->now]);
	buf->cpu_maps++;
	return 0;
}

static void buffer_vunmap(struct dma_buf *dmabuf, struct iosys_map *map)
{
	struct buffer *buf = dmabuf->priv;

	buf->cpu_maps--;
}

static void buffer_free(struct buffer *buf)
{
	for (int i = 0; i < STORES; i++)
		vfree(buf->store[i]);
	kfree(buf);
}

static void buffer_release(struct dma_buf *dmabuf)
{
	buffer_free(dmabuf->priv);
}

#define BUFFER_OPS						\
	.attach = buffer_attach,				\
	.detach = buffer_detach,				\
	.pin = buffer_pin,					\
	.unpin = buffer_unpin,					\
	.map_dma_buf = buffer_map,				\
	.unmap_dma_buf = buffer_unmap,				\
	.release = buffer_release

static const struct dma_buf_ops dma_only_ops = { BUFFER_OPS };

static const struct dma_buf_ops full_ops = {
	BUFFER_OPS,
	.begin_cpu_access = buffer_begin_cpu_access,
	.end_cpu_access = buffer_end_cpu_access,
	.vmap = buffer_vmap,
	.vunmap = buffer_vunmap,
};

static const char *fence_name(struct dma_fence *fence)
{
	return EXPORTER_NAME;
}

static const struct dma_fence_ops fence_ops = {
	.get_driver_name = fence_name,
	.get_timeline_name = fence_name,
};

static void check_poison(struct buffer *buf)
{
	for (int i = 0; i < STORES; i++) {
		void *store = buf->store[i];

		if (i == buf->now || (buf->moving && store == previous_store(buf)))
			continue;
		if (memchr_inv(store, EXPORTER_POISON, buf->size)) {
			buf->late_writes++;
			memset(store, EXPORTER_POISON, buf->size);
		}
	}
}

/* Takes the mappings back and switches stores, leaving the copy to move_end(). */
static int move_begin(struct dma_buf *dmabuf, bool revoke)
{
	struct buffer *buf = dmabuf->priv;
	struct dma_fence *fence;
	int ret = -EBUSY;

	fence = kzalloc_obj(*fence);
	if (!fence)
		return -ENOMEM;
	dma_fence_init(fence, &fence_ops, NULL, dma_fence_context_alloc(1), 1);

	dma_resv_lock(dmabuf->resv, NULL);
	if (buf->moving || (buf->pins && !revoke))
		goto out;
	ret = dma_resv_reserve_fences(dmabuf->resv, 1);
	if (ret)
		goto out;

	check_poison(buf);
	buf->revoked |= revoke;
	dma_buf_invalidate_mappings(dmabuf);
	dma_resv_wait_timeout(dmabuf->resv, DMA_RESV_USAGE_BOOKKEEP, false, MAX_SCHEDULE_TIMEOUT);
	/* The core caches the CPU mapping, and would hand out the old one again. */
	if (buf->cpu_maps) {
		ret = -EBUSY;
		goto out;
	}

	buf->now = (buf->now + 1) % STORES;
	buf->moving = dma_fence_get(fence);
	dma_resv_add_fence(dmabuf->resv, fence, DMA_RESV_USAGE_KERNEL);
out:
	dma_resv_unlock(dmabuf->resv);
	dma_fence_put(fence);
	return ret;
}

/* Takes no reservation lock: an importer may hold that while it waits for the fence. */
static int move_end(struct buffer *buf)
{
	if (!buf->moving)
		return -EINVAL;

	memcpy(buf->store[buf->now], previous_store(buf), buf->size);
	memset(previous_store(buf), EXPORTER_POISON, buf->size);
	dma_fence_signal(buf->moving);
	dma_fence_put(buf->moving);
	buf->moving = NULL;
	return 0;
}

static int create(struct control *control, const struct exporter_create __user *user)
{
	DEFINE_DMA_BUF_EXPORT_INFO(info);
	struct exporter_create request;
	struct dma_buf *dmabuf;
	struct buffer *buf;
	int ret = -ENOMEM;

	if (copy_from_user(&request, user, sizeof(request)))
		return -EFAULT;
	if (control->dmabuf || !request.size || request.size > EXPORTER_MAX_SIZE ||
	    !PAGE_ALIGNED(request.size))
		return -EINVAL;

	buf = kzalloc_obj(*buf);
	if (!buf)
		return -ENOMEM;
	buf->size = request.size;
	for (int i = 0; i < STORES; i++) {
		buf->store[i] = vmalloc(buf->size);
		if (!buf->store[i])
			goto free;
		memset(buf->store[i], i ? EXPORTER_POISON : 0, buf->size);
	}

	info.ops = request.no_vmap ? &dma_only_ops : &full_ops;
	info.size = buf->size;
	info.flags = O_RDWR;
	info.priv = buf;
	dmabuf = dma_buf_export(&info);
	if (IS_ERR(dmabuf)) {
		ret = PTR_ERR(dmabuf);
		goto free;
	}

	control->dmabuf = dmabuf;
	get_dma_buf(dmabuf);
	ret = dma_buf_fd(dmabuf, O_CLOEXEC);
	if (ret < 0)
		dma_buf_put(dmabuf);
	return ret;

free:
	buffer_free(buf);
	return ret;
}

static int copy(struct buffer *buf, const struct exporter_copy __user *user, bool write)
{
	struct exporter_copy request;
	void __user *theirs;
	void *ours;

	if (copy_from_user(&request, user, sizeof(request)))
		return -EFAULT;
	if (buf->moving || (u64)request.offset + request.length > buf->size)
		return -EINVAL;

	theirs = u64_to_user_ptr(request.address);
	ours = buf->store[buf->now] + request.offset;
	if (write)
		return copy_from_user(ours, theirs, request.length) ? -EFAULT : 0;
	return copy_to_user(theirs, ours, request.length) ? -EFAULT : 0;
}

static int report(struct buffer *buf, struct exporter_state __user *user)
{
	struct exporter_state state;

	check_poison(buf);
	state = (struct exporter_state){
		.attachments = atomic_read(&buf->attachments),
		.mappings = READ_ONCE(buf->dma_maps) + READ_ONCE(buf->cpu_maps),
		.cpu_accesses = atomic_read(&buf->cpu_accesses),
		.late_writes = buf->late_writes,
	};
	return copy_to_user(user, &state, sizeof(state)) ? -EFAULT : 0;
}

static long control_ioctl(struct file *file, unsigned int command, unsigned long arg)
{
	struct control *control = file->private_data;
	void __user *user = (void __user *)arg;
	struct dma_buf *dmabuf;
	struct buffer *buf;

	guard(mutex)(&control->lock);
	if (command == EXPORTER_CREATE)
		return create(control, user);

	dmabuf = control->dmabuf;
	if (!dmabuf)
		return -EINVAL;
	buf = dmabuf->priv;

	switch (command) {
	case EXPORTER_READ:
	case EXPORTER_WRITE:
		return copy(buf, user, command == EXPORTER_WRITE);
	case EXPORTER_STATE:
		return report(buf, user);
	case EXPORTER_MOVE:
	case EXPORTER_REVOKE:
		return move_begin(dmabuf, command == EXPORTER_REVOKE) ?: move_end(buf);
	case EXPORTER_MOVE_BEGIN:
		return move_begin(dmabuf, false);
	case EXPORTER_MOVE_END:
		return move_end(buf);
	case EXPORTER_RESTORE:
		dma_resv_lock(dmabuf->resv, NULL);
		buf->revoked = false;
		dma_resv_unlock(dmabuf->resv);
		return 0;
	case EXPORTER_REFUSE_VMAP:
		dma_resv_lock(dmabuf->resv, NULL);
		buf->refuses_vmap = true;
		dma_resv_unlock(dmabuf->resv);
		return 0;
	}
	return -ENOTTY;
}

static int control_open(struct inode *inode, struct file *file)
{
	struct control *control = kzalloc_obj(*control);

	if (!control)
		return -ENOMEM;
	mutex_init(&control->lock);
	file->private_data = control;
	return 0;
}

static int control_release(struct inode *inode, struct file *file)
{
	struct control *control = file->private_data;

	if (control->dmabuf) {
		/* A test that dies in mid-move must not leave its fence pending. */
		move_end(control->dmabuf->priv);
		dma_buf_put(control->dmabuf);
	}
	kfree(control);
	return 0;
}

static const struct file_operations control_fops = {
	.owner = THIS_MODULE,
	.open = control_open,
	.release = control_release,
	.unlocked_ioctl = control_ioctl,
};

static struct miscdevice control_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = EXPORTER_NAME,
	.fops = &control_fops,
	.mode = 0600,
};
module_misc_device(control_device);

MODULE_DESCRIPTION("Test dma-buf exporter that moves and revokes its buffer");
MODULE_IMPORT_NS("DMA_BUF");
MODULE_LICENSE("GPL");

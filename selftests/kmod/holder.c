// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps one kernel key of each kind alive while it is loaded, and shows their
 * values as parameters, so that a test can inspect them from user space.
 */
#include <linux/module.h>
#include <rdma/ib_verbs.h>

#define PAGES 16

static char *device = "fer0";
module_param(device, charp, 0444);
MODULE_PARM_DESC(device, "RDMA device to allocate the keys on");

static unsigned int dma_key, fast_key, gaps_key;
module_param(dma_key, uint, 0444);
MODULE_PARM_DESC(dma_key, "Output: the local DMA key");
module_param(fast_key, uint, 0444);
MODULE_PARM_DESC(fast_key, "Output: a fast-registration key");
module_param(gaps_key, uint, 0444);
MODULE_PARM_DESC(gaps_key, "Output: a fast-registration key that allows gaps");

static struct ib_pd *pd;
static struct ib_mr *fast, *gaps;
static int result = -ENODEV;

static int hold_keys(struct ib_device *ibdev)
{
	int ret;

	pd = ib_alloc_pd(ibdev, 0);
	if (IS_ERR(pd))
		return PTR_ERR(pd);
	fast = ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, PAGES);
	if (IS_ERR(fast)) {
		ret = PTR_ERR(fast);
		goto free_pd;
	}
	gaps = ib_alloc_mr(pd, IB_MR_TYPE_SG_GAPS, PAGES);
	if (IS_ERR(gaps)) {
		ret = PTR_ERR(gaps);
		goto free_fast;
	}

	dma_key = pd->local_dma_lkey;
	fast_key = fast->lkey;
	gaps_key = gaps->lkey;
	return 0;

free_fast:
	ib_dereg_mr(fast);
free_pd:
	ib_dealloc_pd(pd);
	return ret;
}

static int holder_add(struct ib_device *ibdev)
{
	if (strcmp(dev_name(&ibdev->dev), device))
		return -EOPNOTSUPP;
	result = hold_keys(ibdev);
	return result;
}

static void holder_remove(struct ib_device *ibdev, void *data)
{
	ib_dereg_mr(gaps);
	ib_dereg_mr(fast);
	ib_dealloc_pd(pd);
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = holder_add,
	.remove = holder_remove,
};

static int __init holder_init(void)
{
	int ret = ib_register_client(&client);

	if (ret)
		return ret;
	if (result)
		ib_unregister_client(&client);
	return result;
}
module_init(holder_init);

static void __exit holder_exit(void)
{
	ib_unregister_client(&client);
}
module_exit(holder_exit);

MODULE_DESCRIPTION("Holds kernel memory keys for tests to inspect");
MODULE_LICENSE("GPL");

// SPDX-License-Identifier: GPL-2.0
/* Shims for call stacks, and for probes on the tracepoints of the DMA API and the allocators. */

#include <linux/dma-direct.h>
#include <linux/io.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/scatterlist.h>
#include <linux/slab.h>
#include <linux/stackdepot.h>
#include <linux/stacktrace.h>
#include <linux/tracepoint.h>
#include <trace/events/dma.h>
#include <trace/events/kmem.h>

const unsigned long RDMA_CONST_ATTR_REQUIRE_COHERENT = DMA_ATTR_REQUIRE_COHERENT;

#ifdef CONFIG_STACKDEPOT
u32 rdma_helper_stack_depot_save_nowait(unsigned long *frames, unsigned int count)
{
	return stack_depot_save(frames, count, GFP_NOWAIT);
}
#endif

bool rdma_helper_within_this_module(unsigned long address)
{
	return within_module(address, THIS_MODULE);
}

int rdma_helper_name_return_address(char *to, size_t size, unsigned long address)
{
	return scnprintf(to, size, "%pB", (void *)address);
}

u64 rdma_helper_phys_to_dma(struct device *dev, u64 address)
{
	return phys_to_dma(dev, address);
}

/* Only the first page of a slab is marked as one. */
bool rdma_helper_phys_is_slab(u64 address)
{
	return PageSlab(compound_head(pfn_to_page(PHYS_PFN(address))));
}

bool rdma_helper_phys_has_mapping(u64 address)
{
	return READ_ONCE(pfn_folio(PHYS_PFN(address))->mapping);
}

void rdma_helper_tracepoint_synchronize_unregister(void)
{
	tracepoint_synchronize_unregister();
}

/*
 * What the probes below forward to. Each gets this table as its data. The
 * compiler holds a probe to its tracepoint's prototype, which Rust could not.
 */
struct rdma_probe_events {
	void (*range)(void *events, struct device *dev, bool mapped, u64 address, size_t size,
		      u32 direction, unsigned long attrs);
	void (*list)(void *events, struct device *dev, bool mapped, struct scatterlist *list,
		     int count, u32 direction, unsigned long attrs);
	void (*free_range)(void *events, u64 phys, size_t size);
	void (*free_object)(void *events, u64 phys, const void *object);
};

#define FORWARD(event, ...) (((struct rdma_probe_events *)data)->event(data, __VA_ARGS__))

static void on_dma_map_phys(void *data, struct device *dev, phys_addr_t phys, dma_addr_t address,
			    size_t size, enum dma_data_direction dir, unsigned long attrs)
{
	FORWARD(range, dev, true, address, size, dir, attrs);
}

static void on_dma_unmap_phys(void *data, struct device *dev, dma_addr_t address, size_t size,
			      enum dma_data_direction dir, unsigned long attrs)
{
	FORWARD(range, dev, false, address, size, dir, attrs);
}

static void on_dma_map_sg(void *data, struct device *dev, struct scatterlist *list, int count,
			  int mapped, enum dma_data_direction dir, unsigned long attrs)
{
	FORWARD(list, dev, true, list, mapped, dir, attrs);
}

static void on_dma_unmap_sg(void *data, struct device *dev, struct scatterlist *list, int count,
			    enum dma_data_direction dir, unsigned long attrs)
{
	FORWARD(list, dev, false, list, count, dir, attrs);
}

/* These two are traced when they fail too, with no memory. */
static void on_dma_alloc(void *data, struct device *dev, void *memory, dma_addr_t address,
			 size_t size, enum dma_data_direction dir, gfp_t flags, unsigned long attrs)
{
	FORWARD(range, dev, true, address, size * !!memory, dir, attrs);
}

static void on_dma_free(void *data, struct device *dev, void *memory, dma_addr_t address,
			size_t size, enum dma_data_direction dir, unsigned long attrs)
{
	FORWARD(range, dev, false, address, size * !!memory, dir, attrs);
}

static void on_dma_alloc_sgt(void *data, struct device *dev, struct sg_table *table, size_t size,
			     enum dma_data_direction dir, gfp_t flags, unsigned long attrs)
{
	FORWARD(list, dev, true, table->sgl, table->nents, dir, attrs);
}

static void on_dma_free_sgt(void *data, struct device *dev, struct sg_table *table, size_t size,
			    enum dma_data_direction dir)
{
	FORWARD(list, dev, false, table->sgl, table->nents, dir, 0);
}

/* Unlike __pa(), __pa_nodebug() takes the null pointer that kfree() may be given. */
static void on_kfree(void *data, unsigned long caller, const void *object)
{
	FORWARD(free_object, __pa_nodebug(object), object);
}

static void on_kmem_cache_free(void *data, unsigned long caller, const void *object,
			       const struct kmem_cache *cache)
{
	FORWARD(free_range, __pa_nodebug(object), kmem_cache_size((struct kmem_cache *)cache));
}

static void on_mm_page_free(void *data, struct page *page, unsigned int order)
{
	FORWARD(free_range, page_to_phys(page), PAGE_SIZE << order);
}

#define PROBE(tracepoint, probe)				\
	void *rdma_helper_probe_##tracepoint(void)		\
	{							\
		check_trace_callback_type_##tracepoint(probe);	\
		return probe;					\
	}

PROBE(dma_map_phys, on_dma_map_phys)
PROBE(dma_unmap_phys, on_dma_unmap_phys)
PROBE(dma_map_sg, on_dma_map_sg)
PROBE(dma_unmap_sg, on_dma_unmap_sg)
PROBE(dma_alloc, on_dma_alloc)
PROBE(dma_free, on_dma_free)
PROBE(dma_alloc_pages, on_dma_alloc)
PROBE(dma_free_pages, on_dma_free)
PROBE(dma_alloc_sgt, on_dma_alloc_sgt)
PROBE(dma_free_sgt, on_dma_free_sgt)
PROBE(kfree, on_kfree)
PROBE(kmem_cache_free, on_kmem_cache_free)
PROBE(mm_page_free, on_mm_page_free)

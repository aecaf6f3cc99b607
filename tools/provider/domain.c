// SPDX-License-Identifier: GPL-2.0
/* Protection, parent, thread and XRC domains, and address handles. */
#include "ferrule.h"

static struct ibv_pd *alloc_pd(struct ibv_context *context)
{
	struct fer_pd *pd = calloc(1, sizeof(*pd));
	struct ib_uverbs_alloc_pd_resp resp;
	struct ibv_alloc_pd cmd;
	int error;

	if (!pd)
		return NULL;
	error = ibv_cmd_alloc_pd(context, &pd->ibv, &cmd, sizeof(cmd), &resp, sizeof(resp));
	return error ? fer_fail(pd, error) : &pd->ibv;
}

static struct ibv_pd *import_pd(struct ibv_context *context, uint32_t handle)
{
	struct fer_pd *pd = calloc(1, sizeof(*pd));

	if (!pd)
		return NULL;
	pd->ibv = (struct ibv_pd){ .context = context, .handle = handle };
	return &pd->ibv;
}

/* The driver allocates every ring, so there is nothing to ask the caller's allocators for. */
static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attr)
{
	struct fer_pd *parent;

	if (ibv_check_alloc_parent_domain(attr))
		return NULL;
	if (!check_comp_mask(attr->comp_mask, IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
					      IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT))
		return fer_fail(NULL, EOPNOTSUPP);
	parent = calloc(1, sizeof(*parent));
	if (!parent)
		return NULL;

	ibv_initialize_parent_domain(&parent->ibv, attr->pd);
	parent->inner = to_pd(attr->pd);
	parent->inner->users++;
	if (attr->td) {
		parent->td = container_of(attr->td, struct fer_td, ibv);
		parent->td->users++;
	}
	return &parent->ibv;
}

static void unimport_pd(struct ibv_pd *ibv)
{
	struct fer_pd *pd = to_pd(ibv);

	if (pd->inner)
		pd->inner->users--;
	if (pd->td)
		pd->td->users--;
	free(pd);
}

static int dealloc_pd(struct ibv_pd *pd)
{
	int error;

	if (to_pd(pd)->users)
		return EBUSY;
	error = to_pd(pd)->inner ? 0 : ibv_cmd_dealloc_pd(pd);
	if (!error)
		unimport_pd(pd);
	return error;
}

bool fer_needs_lock(struct ibv_pd *pd)
{
	return !pd || !to_pd(pd)->td;
}

void fer_hold_domain(struct ibv_pd *pd)
{
	if (pd && to_pd(pd)->inner)
		to_pd(pd)->users++;
}

void fer_put_domain(struct ibv_pd *pd)
{
	if (pd && to_pd(pd)->inner)
		to_pd(pd)->users--;
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct fer_td *td;

	if (attr->comp_mask)
		return fer_fail(NULL, EINVAL);
	td = calloc(1, sizeof(*td));
	if (!td)
		return NULL;
	td->ibv.context = context;
	return &td->ibv;
}

static int dealloc_td(struct ibv_td *ibv)
{
	struct fer_td *td = container_of(ibv, struct fer_td, ibv);

	return fer_free(td, td->users ? EBUSY : 0);
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	struct verbs_xrcd *xrcd = calloc(1, sizeof(*xrcd));
	struct ib_uverbs_open_xrcd_resp resp;
	struct ibv_open_xrcd cmd;
	int error;

	if (!xrcd)
		return NULL;
	error = ibv_cmd_open_xrcd(context, xrcd, sizeof(*xrcd), attr, &cmd, sizeof(cmd), &resp,
				  sizeof(resp));
	return error ? fer_fail(xrcd, error) : &xrcd->xrcd;
}

static int close_xrcd(struct ibv_xrcd *ibv)
{
	struct verbs_xrcd *xrcd = container_of(ibv, struct verbs_xrcd, xrcd);

	return fer_free(xrcd, ibv_cmd_close_xrcd(xrcd));
}

static struct ibv_ah *create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct fer_ah *ah = calloc(1, sizeof(*ah));
	struct fer_create_ah_resp resp = {};
	int error;

	if (!ah)
		return NULL;
	error = ibv_cmd_create_ah(pd, &ah->ibv, attr, &resp.ibv_resp, sizeof(resp));
	if (error)
		return fer_fail(ah, error);
	ah->number = resp.number;
	return &ah->ibv;
}

static int destroy_ah(struct ibv_ah *ah)
{
	return fer_free(container_of(ah, struct fer_ah, ibv), ibv_cmd_destroy_ah(ah));
}

const struct verbs_context_ops fer_domain_ops = {
	.alloc_parent_domain = alloc_parent_domain,
	.alloc_pd = alloc_pd,
	.alloc_td = alloc_td,
	.close_xrcd = close_xrcd,
	.create_ah = create_ah,
	.dealloc_pd = dealloc_pd,
	.dealloc_td = dealloc_td,
	.destroy_ah = destroy_ah,
	.import_pd = import_pd,
	.open_xrcd = open_xrcd,
	.unimport_pd = unimport_pd,
};

// SPDX-License-Identifier: GPL-2.0

//! Lists of idle objects, one for each memory cgroup, from which reclaim picks the oldest.
//!
//! C header: [`include/linux/list_lru.h`](srctree/include/linux/list_lru.h)

use core::ptr::NonNull;
use kernel::{
    bindings as c,
    error::to_result,
    prelude::*,
    str::CString,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
    types::Opaque,
};

/// What is on the lists. The cgroup that it is charged to decides on which.
#[repr(C)]
struct Node {
    links: c::list_head,
    /// Written only while the node is on no list.
    tag: u32,
}

/// The lists of one [`Shrinker`](super::Shrinker). Dropping the last reference sleeps.
///
/// # Invariants
///
/// `lists` is initialised or zeroed, and each member is a [`Node`] that an [`LruEntry`] owns.
/// `nodes` is null or a slab cache of them that this value owns.
#[pin_data(PinnedDrop)]
pub struct Lru {
    #[pin]
    lists: Opaque<c::list_lru>,
    nodes: *mut c_void,
}

// SAFETY: The lists and the slab cache lock themselves.
unsafe impl Send for Lru {}
// SAFETY: As above.
unsafe impl Sync for Lru {}

impl Lru {
    /// # Safety
    ///
    /// `shrinker` is an allocated shrinker that is aware of cgroups.
    pub(super) unsafe fn new(name: &CStr, shrinker: *mut c::shrinker) -> Result<Arc<Self>> {
        // Two slab caches must not have the same name.
        static NUMBER: Atomic<u64> = Atomic::new(0);
        let name = CString::try_from_fmt(fmt!("{}-{}", name, NUMBER.fetch_add(1, Relaxed)))?;
        let size = size_of::<Node>() as c_uint;
        let this = pin_init!(Self {
            lists: Opaque::zeroed(),
            // SAFETY: The call copies the name.
            nodes: unsafe { bindings::kmem_cache_create_accounted(name.as_char_ptr(), size) },
        });
        let this = Arc::pin_init(this, GFP_KERNEL)?;
        if this.nodes.is_null() {
            return Err(ENOMEM);
        }
        // SAFETY: The lists are pinned. They keep the shrinker's number, and no pointer to it.
        to_result(unsafe { c::__list_lru_init(this.lists.get(), true, shrinker) })?;
        Ok(this)
    }

    /// An entry for an object that is charged to the calling task's cgroup. Sleeps.
    pub fn entry(self: &Arc<Self>) -> Result<LruEntry> {
        // SAFETY: `new` made both.
        let node = unsafe { bindings::kmem_cache_alloc_lru(self.nodes, self.lists.get().cast()) };
        let node = NonNull::new(node.cast::<Node>()).ok_or(ENOMEM)?;
        let itself = node.as_ptr().cast();
        let links = c::list_head {
            next: itself,
            prev: itself,
        };
        // SAFETY: It was just allocated.
        unsafe { node.write(Node { links, tag: 0 }) };
        // INVARIANT: Established above.
        Ok(LruEntry {
            node,
            lru: self.clone(),
        })
    }

    /// How many entries are on the list that `control` is about.
    pub(super) fn count(&self, control: &c::shrink_control) -> usize {
        // SAFETY: Reclaim keeps the cgroup alive.
        unsafe { c::list_lru_count_one(self.lists.get(), control.nid, control.memcg) }
    }

    /// Takes the oldest entry off that list, and returns its tag.
    pub(super) fn pop(&self, control: &c::shrink_control) -> Option<u32> {
        /// # Safety
        ///
        /// The walk below is the caller.
        unsafe extern "C" fn take(
            item: *mut c::list_head,
            list: *mut c::list_lru_one,
            tag: *mut c_void,
        ) -> c::lru_status {
            // SAFETY: The item is a node, which cannot go while the walk holds its list's lock.
            unsafe {
                tag.cast::<Option<u32>>()
                    .write(Some((*item.cast::<Node>()).tag));
                c::list_lru_isolate(list, item);
            }
            c::lru_status::LRU_REMOVED
        }

        let mut tag = None::<u32>;
        let (lists, result) = (self.lists.get(), (&raw mut tag).cast());
        // SAFETY: As in `count`, and `result` is what `take` expects.
        unsafe {
            c::list_lru_walk_one(
                lists,
                control.nid,
                control.memcg,
                Some(take),
                result,
                &mut 1,
            )
        };
        tag
    }
}

#[pinned_drop]
impl PinnedDrop for Lru {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: Both accept what was never set up, and no entry is left, as each holds a
        // reference.
        unsafe {
            c::list_lru_destroy(self.lists.get());
            c::kmem_cache_destroy(self.nodes.cast());
        }
    }
}

/// An object's place in an [`Lru`], where it is while the object is idle. Dropping it may sleep.
///
/// # Invariants
///
/// `node` is an initialised allocation from `lru` that this value owns.
pub struct LruEntry {
    node: NonNull<Node>,
    lru: Arc<Lru>,
}

// SAFETY: Any thread may use and free a node.
unsafe impl Send for LruEntry {}

impl LruEntry {
    /// Offers the object to reclaim, which will call it `tag`.
    pub fn set_idle(&mut self, tag: u32) {
        self.set_busy();
        // SAFETY: By the invariant, and reclaim cannot see a node that is on no list.
        unsafe {
            (*self.node.as_ptr()).tag = tag;
            c::list_lru_add_obj(self.lru.lists.get(), self.node.as_ptr().cast());
        }
    }

    /// Withdraws the offer, if it stands.
    pub fn set_busy(&mut self) {
        // SAFETY: By the invariant. The call checks, under the lock, whether it is on a list.
        unsafe { c::list_lru_del_obj(self.lru.lists.get(), self.node.as_ptr().cast()) };
    }
}

impl Drop for LruEntry {
    fn drop(&mut self) {
        self.set_busy();
        // SAFETY: By the invariant, and it is on no list.
        unsafe { c::kmem_cache_free(self.lru.nodes.cast(), self.node.as_ptr().cast()) };
    }
}

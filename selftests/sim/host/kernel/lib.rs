// SPDX-License-Identifier: GPL-2.0

//! The plain types of the `kernel` crate that the driver's pure files use, for the host.

#![forbid(unsafe_code)]

pub mod alloc;
mod flags;
pub mod time;

pub mod fmt {
    pub use core::fmt::{Formatter, Result};

    /// The kernel has a trait of its own beside `core`'s.
    pub trait Display {
        fn fmt(&self, f: &mut Formatter<'_>) -> Result;
    }
}

pub mod error {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Error(&'static str);

    pub type Result<T = (), E = Error> = core::result::Result<T, E>;

    pub const EINVAL: Error = Error("EINVAL");
    pub const ENOMEM: Error = Error("ENOMEM");
}

pub mod page {
    pub const PAGE_SIZE: usize = 4096;
    pub const PAGE_MASK: usize = !(PAGE_SIZE - 1);
}

pub mod str {
    use crate::error::Result;

    pub struct CString(String);

    impl CString {
        pub fn try_from_fmt(text: core::fmt::Arguments<'_>) -> Result<Self> {
            Ok(Self(text.to_string()))
        }

        pub fn to_bytes(&self) -> &[u8] {
            self.0.as_bytes()
        }
    }
}

pub mod prelude {
    pub use crate::{
        alloc::{
            KBox, KVec, KVec as KVVec, __GFP_NOWARN, GFP_ATOMIC, GFP_KERNEL, GFP_KERNEL_ACCOUNT,
        },
        error::{Error, Result, EINVAL, ENOMEM},
    };
    pub use core::{ffi::CStr, format_args as fmt};
    pub use macros::kunit_tests;
    pub use zerocopy::{FromBytes, IntoBytes};
    pub use zerocopy_derive::{FromBytes, IntoBytes};
}

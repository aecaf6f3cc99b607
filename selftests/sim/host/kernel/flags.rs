// SPDX-License-Identifier: GPL-2.0

//! Sets of flags.

/// Declares a set and the enum of its members.
#[macro_export]
macro_rules! impl_flags {
    (
        $(#[$set_meta:meta])* pub struct $set:ident($bits:ty);
        $(#[$flag_meta:meta])* pub enum $flag:ident {
            $($(#[$member_meta:meta])* $member:ident = $value:expr,)+
        }
    ) => {
        $(#[$set_meta])*
        pub struct $set($bits);

        $(#[$flag_meta])*
        pub enum $flag {
            $($(#[$member_meta])* $member = $value,)+
        }

        impl $set {
            pub const fn empty() -> Self {
                Self(0)
            }

            pub const fn all_bits() -> $bits {
                $($value)|+
            }

            pub fn contains(self, flag: $flag) -> bool {
                self.contains_any(flag.into())
            }

            pub fn contains_any(self, other: Self) -> bool {
                self.0 & other.0 != 0
            }
        }

        impl From<$flag> for $set {
            fn from(flag: $flag) -> Self {
                Self(flag as $bits)
            }
        }

        impl core::ops::BitOr for $flag {
            type Output = $set;

            fn bitor(self, other: Self) -> $set {
                $set(self as $bits | other as $bits)
            }
        }
    };
}

// SPDX-License-Identifier: GPL-2.0

//! What root can choose for each link, while it runs.
//!
//! Each line of the table at the end makes the sysctl `net.ferrule.LINK.NAME`, the module parameter
//! `NAME` that gives new links their value, and the method `Settings::NAME()`. The kinds are
//! `Switch`, `Number<MIN, MAX>` and `Text`. Each setting has a row in parameters.rst.

use kernel::prelude::*;
use rdma::base::{
    setting::{Kind, Number, Setting, Switch, Text},
    sysctl::Table,
};

macro_rules! settings {
    ($($name:ident: $kind:ty = $default:expr, $help:literal;)+) => {
        #[allow(non_upper_case_globals)]
        mod defaults {
            use super::*;

            rdma::module_params! {
                $($name(stringify!($name)): <$kind as Kind>::Param = $default, $help;)+
            }
        }

        /// The settings of one link. Any of them can change between two reads.
        pub(crate) struct Settings {
            $(pub(crate) $name: $kind,)+
        }

        impl Settings {
            /// Takes the module parameters, or says which of them is not allowed.
            pub(crate) fn new() -> Result<Self> {
                Ok(Self {
                    $($name: from_param(stringify!($name), &defaults::$name)?,)+
                })
            }

            $(
                #[doc = $help]
                #[inline]
                pub(crate) fn $name(&self) -> <$kind as Kind>::Value {
                    self.$name.get()
                }
            )+
        }

        impl Table for Settings {
            fn entries(&self) -> impl Iterator<Item = (&'static CStr, &dyn Setting)> {
                [$((kernel::c_str!(stringify!($name)), &self.$name as &dyn Setting),)+].into_iter()
            }
        }
    };
}

fn from_param<K: Kind>(name: &str, param: &K::Param) -> Result<K> {
    K::new(param).inspect_err(|&error| {
        if error == EINVAL {
            pr_err!("{} must be {}\n", name, K::ALLOWED);
        }
    })
}

settings! {
    local_copy: Switch = 1, "Copy once between queue pairs of a link, with no packets (default 1)";
    gso: Switch = 1, "Hand packets to the network stack in GSO batches (default 1)";
    udp_checksum: Switch = 1, "Allow UDP checksums, without which there is no GSO (default 1)";
    key_cache_max: Number = 4096, "Most idle keys that a link's cache keeps (default 4096)";
    check: Switch = 0, "Check what programs do with the objects that they create (default 0)";
    check_seed: Number = 0, "The seed of the checking mode's delays (default 0)";
    check_delay: Number<10, 100_000> = 500, "Microseconds in a tick of those delays (default 500)";
    check_ignore: Text = c"", "Rules not to apply: RULE or RULE:PROGRAM, with commas between";
}

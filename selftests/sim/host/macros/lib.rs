// SPDX-License-Identifier: GPL-2.0

//! The one attribute of the `kernel` crate that the driver's pure files use.

use proc_macro::TokenStream;

/// Leaves a module of KUnit tests as it is, which makes them ordinary tests on the host.
#[proc_macro_attribute]
pub fn kunit_tests(_suite: TokenStream, module: TokenStream) -> TokenStream {
    module
}

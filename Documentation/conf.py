# SPDX-License-Identifier: GPL-2.0
"""Sphinx settings for the manual."""

project = "Ferrule"
highlight_language = "none"
html_show_copyright = False
html_theme_options = {"description": "A software RoCEv2 adapter", "page_width": "1100px"}

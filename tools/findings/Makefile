# SPDX-License-Identifier: GPL-2.0
# Installs ferrule-findings, which needs no building.

PREFIX ?= /usr/local

.PHONY: install

install:
	install -D -m 755 symbolize.py $(DESTDIR)$(PREFIX)/bin/ferrule-findings

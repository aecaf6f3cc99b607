# SPDX-License-Identifier: GPL-2.0
# Installs ferrule-card, which needs no building.

PREFIX ?= /usr/local
home := $(DESTDIR)$(PREFIX)/share/ferrule

.PHONY: install

install:
	install -D -m 644 -t $(home)/ferrule_card ferrule_card/*.py
	install -m 755 ferrule-card $(home)
	install -d $(DESTDIR)$(PREFIX)/bin
	ln -sf ../share/ferrule/ferrule-card $(DESTDIR)$(PREFIX)/bin

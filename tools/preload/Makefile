# SPDX-License-Identifier: GPL-2.0
# Builds and installs libferrule-preload.so. O=DIR builds outside the source.

O ?= .
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
MANDIR ?= $(PREFIX)/share/man
CFLAGS ?= -O2 -g

LIBRARY := libferrule-preload.so

.PHONY: all install clean
all: $(O)/$(LIBRARY)

# Linked with libibverbs, so that RTLD_NEXT finds it even in a program, such as
# Python, that loads it privately.
$(O)/$(LIBRARY): register.c reset.c preload.h Makefile
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -Wall -Wextra -fPIC -shared $(LDFLAGS) \
		-Wl,-z,defs -Wl,-soname,$(LIBRARY) -o $@ $(filter %.c,$^) -libverbs

install: all
	install -D -m 644 -t $(DESTDIR)$(LIBDIR) $(O)/$(LIBRARY)
	install -D -m 644 -t $(DESTDIR)$(MANDIR)/man7 ferrule-preload.7

clean:
	$(RM) $(O)/$(LIBRARY)

# SPDX-License-Identifier: GPL-2.0
# Builds and installs libferrule. O=DIR builds outside the source.
#
# A provider uses libibverbs' private headers, which only rdma-core's source has.
# RDMA_CORE names the source of the installed release; fetch-source.sh gets Debian's.

O ?= .
RDMA_CORE ?= $(O)/rdma-core
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
MANDIR ?= $(PREFIX)/share/man
# Where libibverbs looks for the names of providers, whatever the prefix.
CONFDIR ?= /etc/libibverbs.d
CFLAGS ?= -O2 -g
# rdma-core's commands nest structures that end in arrays, of which clang warns.
ABI_WARNING := -Wno-gnu-variable-sized-type-not-at-end

source := $(abspath $(RDMA_CORE))
headers := $(O)/include

ifneq ($(MAKECMDGOALS),clean)
ifeq ($(wildcard $(source)/libibverbs/driver.h),)
$(error No rdma-core source at $(source): set RDMA_CORE, or run fetch-source.sh $(source))
endif
version := $(shell sed -n 's/^set.IBVERBS_PABI_VERSION "\(.*\)".*/\1/p' $(source)/CMakeLists.txt)
installed := $(shell nm -D "$$($(CC) $(LDFLAGS) -print-file-name=libibverbs.so)" | \
	sed -n 's/.* verbs_register_driver_\([0-9]*\).*/\1/p')
ifneq ($(version),$(installed))
$(error The source at $(source) is for providers of version $(version), and the installed \
	libibverbs loads those of version $(or $(installed),(none: is libibverbs-dev installed?)))
endif
endif

LIBRARY := libferrule-rdmav$(version).so

.PHONY: all install clean
all: $(O)/$(LIBRARY)

# What rdma-core's own build would lay out, less what a provider does not include.
$(headers)/config.h: $(source)/CMakeLists.txt rdma/ferrule-abi.h Makefile
	mkdir -p $(headers)/kernel-abi
	ln -sfn $(source)/libibverbs $(headers)/infiniband
	python3 $(source)/buildlib/make_abi_structs.py \
		$(source)/kernel-headers/rdma/ib_user_verbs.h $(headers)/kernel-abi/ib_user_verbs.h
	python3 $(source)/buildlib/make_abi_structs.py \
		rdma/ferrule-abi.h $(headers)/kernel-abi/ferrule-abi.h
	sed -e 's/@IBVERBS_PABI_VERSION@/$(version)/' -e 's/@IOCTL_MODE_NUM@/3/' \
		-e '/^#cmakedefine/d' -e '/^@/d' $(source)/buildlib/config.h.in >$@

$(O)/$(LIBRARY): $(wildcard *.[ch]) $(headers)/config.h
	$(CC) -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -I. -isystem $(headers) -isystem $(source) \
		-isystem $(source)/kernel-headers $(CPPFLAGS) $(CFLAGS) -std=gnu11 $(ABI_WARNING) \
		-Wall -Wextra -Wno-unused-parameter -fPIC -fvisibility=hidden -shared \
		$(LDFLAGS) -Wl,-z,defs -o $@ $(filter %.c,$^) -libverbs

install: all
	install -D -m 644 -t $(DESTDIR)$(LIBDIR) $(O)/$(LIBRARY)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include/rdma rdma/ferrule-abi.h
	install -D -m 644 -t $(DESTDIR)$(MANDIR)/man7 libferrule.7
	install -d $(DESTDIR)$(CONFDIR)
	echo 'driver $(LIBDIR)/libferrule' >$(DESTDIR)$(CONFDIR)/ferrule.driver

clean:
	$(RM) -r $(O)/libferrule-rdmav*.so $(headers)

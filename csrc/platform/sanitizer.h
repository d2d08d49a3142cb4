/* AddressSanitizer sees only the ends of an allocation. These let it see the borders within one. */
#pragma once

#include <stddef.h>

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define CMLP_SANITIZED
#endif
#endif

#if defined(CMLP_SANITIZED) || defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#define GUARD_BYTES 128
#define forbid_access(start, bytes) __asan_poison_memory_region(start, bytes)
#define allow_access(start, bytes) __asan_unpoison_memory_region(start, bytes)
#else
#define GUARD_BYTES 0
#define forbid_access(start, bytes) ((void)0)
#define allow_access(start, bytes) ((void)0)
#endif

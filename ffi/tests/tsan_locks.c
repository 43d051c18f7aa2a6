/* Rust's standard library comes without ThreadSanitizer's instrumentation. Its locks are inlined,
 * and so instrumented, but for their slow paths. ffi/test wraps those, by their mangled names. */
#include <sanitizer/tsan_interface.h>

#define WRAP(name) WRAP_EXPANDED(name)
#define WRAP_EXPANDED(name)                                                                        \
    void __real_##name(void *lock);                                                                \
    void __wrap_##name(void *lock) {                                                               \
        __real_##name(lock);                                                                       \
        __tsan_acquire(lock);                                                                      \
    }

WRAP(LOCK_CONTENDED)
WRAP(READ_CONTENDED)
WRAP(WRITE_CONTENDED)

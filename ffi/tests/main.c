/* tests carrier=tcp|carrier=sctp [NAME] */
#include "support.h"
#include <unistd.h>

#define TEST(name) {#name, test_##name}
static const struct {
    const char *name;
    void (*run)(void);
} tests[] = {
    TEST(bad_options), TEST(bad_handles), TEST(struct_sizes), TEST(log), TEST(messages),
    TEST(back_pressure), TEST(in_place), TEST(failed_sends), TEST(one_sided), TEST(descriptor),
    TEST(join), TEST(wake_and_close), TEST(resets),
};

int main(int count, char **arguments) {
    int passed = 0;
    CHECK(count == 2 || count == 3);
    carrier = arguments[1];
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
        if (count == 3 && strcmp(arguments[2], tests[i].name)) continue;
        fprintf(stderr, "%s ", tests[i].name);
        alarm(120); /* Ends a test that hangs. */
        tests[i].run();
        passed++;
    }
    fprintf(stderr, "\n%s: %d tests passed\n", carrier, passed);
    return passed == 0;
}

/* round_trips CARRIER spin|block COUNT: 8 B round trips between two transports of one thread.
 * Prints the nanoseconds for each. */
#include <sctp_btl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static sctp_btl_t *ends[2];
static sctp_btl_peer_t peers[2];

static int check(int result) {
    if (result < 0) fprintf(stderr, "round_trips: %s\n", sctp_btl_last_error()), exit(1);
    return result;
}

/* One turn. Gives the number in the last message, or else 0. */
static uint64_t poll_once(sctp_btl_t *transport, int timeout) {
    sctp_btl_event_t events[16];
    uint64_t number = 0;
    int count = check(sctp_btl_poll(transport, events, 16, sizeof *events, timeout));
    for (int i = 0; i < count; i++)
        if (events[i].kind == SCTP_BTL_EVENT_MESSAGE && events[i].size == sizeof number)
            memcpy(&number, events[i].data, sizeof number);
    return number;
}

static void run(uint64_t count, bool block) {
    for (uint64_t number = 1; number <= count; number++)
        for (int from = 0; from < 2; from++) {
            check(sctp_btl_send(ends[from], peers[from], 0, 0, &number, sizeof number, NULL));
            do poll_once(ends[from], 0);
            while (poll_once(ends[!from], block ? -1 : 0) != number);
        }
}

static long long nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(int count, char **arguments) {
    char text[4096];
    long long trips = count == 4 ? atoll(arguments[3]) : 0;
    if (trips < 1) return fputs("usage: round_trips CARRIER spin|block COUNT\n", stderr), 2;
    snprintf(text, sizeof text, "carrier=%s", arguments[1]);
    for (uint32_t rank = 0; rank < 2; rank++) {
        sctp_btl_options_t options = {.job = 1, .rank = rank, .key = "k", .key_size = 1,
                                      .listen = "127.0.0.1:0", .parameters = (const char *[]){text, NULL}};
        check(sctp_btl_open(&options, sizeof options, &ends[rank]));
    }
    for (int rank = 0; rank < 2; rank++) {
        check(sctp_btl_card(ends[!rank], text, sizeof text));
        check(sctp_btl_add_peer(ends[rank], text, &peers[rank]));
    }
    run(100, false);
    long long started = nanoseconds();
    run(trips, !strcmp(arguments[2], "block"));
    printf("%lld\n", (nanoseconds() - started) / trips);
    return 0;
}
